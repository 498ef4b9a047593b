// koloni's plugin for opencode. It sets the limits, marks the turns, and shows waiting cards.
import { spawn } from "node:child_process"
import { readFileSync } from "node:fs"
import { resolve } from "node:path"

const beside = (name) => resolve(process.env.XDG_CONFIG_HOME, "..", name)
const setup = JSON.parse(readFileSync(beside("koloni.json"), "utf8"))
const headers = { Authorization: `Bearer ${process.env.KOLONI_MCP_TOKEN}` }

const day = 24 * 60 * 60 * 1000
const lookEvery = 500
// opencode attaches each host file that a sub-agent's prompt names as @path. This stands for @ until it has looked.
const inertAt = "\uFE6B"
const builtInAgents = {
  build: {},
  plan: { edit: "deny", task: { "*": "allow", general: "deny" } },
  general: { task: "deny", todowrite: "deny", question: "deny" },
  explore: { task: "deny", todowrite: "deny", question: "deny", edit: "deny" },
}

// permissions is an allow-list, in which the last match wins. An agent's own rules can only narrow it.
function permissions(own, common) {
  const rule = (tool) => own[tool] ?? own["*"]
  // "invalid" is never offered. It tells the model of a mistaken call.
  const rules = { "*": "deny", "koloni_*": "allow", invalid: "allow", doom_loop: "allow" }
  for (const tool of setup.kept) rules[tool] = rule(tool) ?? common[tool] ?? "allow"
  if (rule("edit") === "deny") rules.koloni_write_file = rules.koloni_edit_file = "deny"
  if (rule("bash") === "deny") rules.koloni_run = "deny"
  return rules
}

// limit has the last word, also over an organisation's settings.
function limit(config) {
  for (const name of Object.keys({ ...builtInAgents, ...config.agent })) {
    const agent = (config.agent[name] ??= {})
    agent.permission = permissions({ ...builtInAgents[name], ...agent.permission }, config.permission ?? {})
  }
  Object.assign(config, {
    permission: { "*": "deny" },
    mcp: { koloni: { type: "remote", url: setup.url, headers, oauth: false, timeout: day } },
    instructions: [...(config.instructions ?? []), beside("koloni.md")],
    shell: beside("no-shell"),
    // The rest of a longer result would go to a file of the host's. koloni pages its own.
    tool_output: { max_lines: 2 ** 30, max_bytes: 2 ** 30 },
    lsp: false,
    formatter: false,
    snapshot: false,
    share: "disabled",
  })
  if (config.enabled_providers?.includes(setup.lock)) config.enabled_providers = setup.providers ?? undefined
}

function runHook(command, conversation) {
  if (!command) return // There is only one turn.
  const [program, ...args] = command
  return new Promise((done, fail) => {
    const hook = spawn(program, args, { stdio: ["pipe", "ignore", "pipe"] })
    let said = ""
    hook.stderr.on("data", (text) => (said += text))
    hook.on("error", fail).on("close", (status) => (status === 0 ? done() : fail(new Error(said.trim()))))
    hook.stdin.on("error", () => {}).end(JSON.stringify({ session_id: conversation }))
  })
}

async function server({ client }) {
  const toast = (variant, message, duration) => client.tui.showToast({ body: { variant, message, duration } }).catch(() => {})
  const isSubAgent = async (id) => Boolean((await client.session.get({ path: { id }, throwOnError: true })).data.parentID)
  // busy has the conversations that share the live turn, and queued the messages that were typed during it.
  const busy = new Set()
  const queued = new Set()
  let lastMark = Promise.resolve()

  // mark runs the hooks in order, although opencode does not wait for the one that ends a turn.
  function mark(hook, conversation) {
    const marked = lastMark.then(() => runHook(hook, conversation))
    // opencode shows a toast of its own at once, which gives no cause.
    lastMark = marked.catch((error) => setTimeout(toast, 1000, "error", error.message, 20_000))
    return marked
  }

  async function start(conversation) {
    await mark(setup.start, conversation)
    busy.add(conversation)
  }

  // Each toast outlasts the next look, so it stays until its card is answered.
  async function showCard() {
    const standing = await fetch(new URL("/v1/standing", setup.url), { headers })
    const [card] = (await standing.json()).waiting
    if (card) await toast("warning", `koloni: a ${card.kind} card waits for you:\n${card.link}`, 3 * lookEvery)
  }
  const looking = setInterval(() => setup.start && busy.size > 0 && showCard().catch(() => {}), lookEvery).unref()

  return {
    config: limit,
    dispose: () => clearInterval(looking),
    async "chat.message"({ sessionID }, { message, parts }) {
      if (await isSubAgent(sessionID)) {
        for (const part of parts) if (part.type === "text") part.text = part.text.replaceAll(inertAt, "@")
      } else if (busy.size > 0) {
        queued.add(message.id) // Starting its turn now would stop the command that runs.
      } else {
        await start(sessionID)
      }
    },
    async "chat.params"({ sessionID, message }) {
      if (queued.delete(message.id)) await start(sessionID)
    },
    event({ event: { type, properties } }) {
      if (type === "session.idle" && busy.delete(properties.sessionID) && busy.size === 0) mark(setup.end, properties.sessionID)
    },
    async "tool.execute.before"({ tool }, { args }) {
      if (tool !== "task") return
      // Otherwise the model could write to the person's own conversation, and so start turns.
      if (args.task_id && !(await isSubAgent(args.task_id).catch(() => true))) throw new Error("That task_id is not a sub-agent's. Leave it out.")
      args.prompt = args.prompt.replaceAll("@", inertAt)
    },
    "experimental.chat.messages.transform"(_, { messages }) {
      for (const { tool, state } of messages.flatMap((message) => message.parts)) {
        if (tool === "task" && typeof state.input?.prompt === "string") state.input.prompt = state.input.prompt.replaceAll(inertAt, "@")
      }
    },
    // The model is not to know of the empty folder.
    "experimental.chat.system.transform"(_, { system }) {
      system[0] = system[0].replace(/(?<=<env>\n)( {2}(Working directory|Workspace root folder|Is directory a git repo): .*\n)+/, "")
    },
  }
}

export default { id: "koloni", server }
