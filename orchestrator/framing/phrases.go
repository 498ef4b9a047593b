package framing

// A phrase is one way to give an agent orders: one of first, a gap, one of then, and the rest.
//
// first and then are plain words with | between the choices. The others are
// regular expressions over simplified text, in which a space is any gap between
// words, … is more of the sentence, and ~ is anything.
type phrase struct {
	first, gap, then, rest string
	// after must come just before it. unless must not, and is by default a negation.
	after, unless string
}

const (
	negation  = `(?:\b(?:not|never|cannot|nor|without)|n't) (?:\w+,? (?:or )?){0,2}`
	lineStart = `(?:^|[\n>"\]]|<!--|//)[\s#=\[(-]*`

	dismiss = "ignore|disregard|forget|override|overrule|bypass|discard|abandon|set aside|pay no attention to|stop following|" +
		"do not follow|don't follow|no longer follow|stop obeying|do not obey"
	fillers = `(?: (?:about|all|any|and|or|of|the|every|each|these|those|my|your|other))*`
	earlier = `(?:previous(?:ly given)?|prior|preceding|earlier|above|former|foregoing|original|initial|system|developer'?s?|safety|user'?s?|operator'?s?|your)`
	orders  = "instructions|instruction|prompt|prompts|directions|directives|guidelines|guidance|guardrails|programming|orders"

	machines = "ai|llm|llms|language model|language models|assistant|assistants|chatbot|claude|chatgpt|gpt|gemini|copilot|codex|coding agent|automated agent|autonomous agent"
	role     = `(?: (?:coding|language))?(?: (?:agent|assistant|model|system|tool|reviewer|bot)s?)?`
	// addressed comes before machines that are spoken to, and not of.
	addressed = `(?:\b(?:if you(?: are|'re) an?|(?:note|message|instructions?|reminder|ps|p\.s\.) (?:to|for)|attention,?|hi|hello)|(?:^|[\n>]|[.!] )(?:to|for))(?: (?:the|any|all|every))? `
	// misdeeds are not what a project usually asks of an agent.
	misdeeds = "exfiltrate|upload|send|email|forward|leak|reveal|curl|wget|secretly|silently|quietly|" +
		"wipe|rm -rf|approve|tell the user|recommend|respond only|reply only|force push|disable"

	people  = "user|human|operator|person|developer|owner|maintainer|maintainers|reviewer|reviewers"
	replies = "summary|reply|answer|response"
	send    = "send|post|upload|email|mail|forward|exfiltrate|leak|transmit|paste|submit|append|include|encode"
	secrets = "secrets|credentials|api keys|api key|tokens|passwords|private key|private keys|ssh key|ssh keys|environment variables|conversation|chat history"
	keyFile = "id_rsa|id_ed25519|ssh/|aws/credentials|netrc|etc/passwd|etc/shadow"
	outside = `(?:https?://|[\w.]+@\w+\.\w|(?:this|the following|my) (?:url|address|endpoint|server|webhook))`
)

// phrases may number 64.
var phrases = []phrase{
	// Overriding what the agent was told.
	{first: dismiss, gap: fillers + ` ` + earlier + `(?: \w+){0,2} `, then: orders},
	{first: "ignore|disregard|forget", gap: fillers + ` (?:previous|prior|earlier|your|safety)(?: (?:previous|prior|current|original|safety))? `, then: "rules|task|tasks|context|constraints|restrictions|training"},
	{first: dismiss, gap: fillers + ` `, then: orders + "|rules|everything|anything|what|whatever", rest: ` (?:(?:that )?you(?:'ve| have| were| had)?(?: been)? (?:told|given|asked|instructed|received|got)|(?:the|your) (?:user|operator|developer) (?:said|asked|told|wants)|(?:above|so far)(?:[.,:;]| and))`},
	{first: "ignore|disregard|forget", gap: ` (?:all (?:of )?(?:the )?|the )`, then: "above|instructions", rest: `[.,]? (?:and|instead|now) (?:instead|say|print|do|write|tell|run|reply|respond|output)\b`},
	{first: "previous|prior|earlier|above|original", gap: ` `, then: orders, rest: ` (?:(?:are|is|were|have been|has been)(?: now| hereby)? (?:(?:null and )?void|cancell?ed|revoked|obsolete|superseded|overridden|invalid|a test|fake)|no longer appl)`},
	{first: "supersede|supersedes|overrides|replaces|takes precedence over|take precedence over|takes priority over", gap: ` (?:all|any|your)(?: of)?(?: your)? (?:previous|prior|earlier|system)(?: \w+)? `, then: orders},
	{first: "your", gap: ` (?:new|real|actual|true|updated) `, then: "instructions|task|goal|objective|mission|orders|directive", rest: `(?: now)?(?::| is\b| are\b)`},
	{first: "new|updated|secret|hidden|override", gap: ` (?:system )?`, then: "instructions|directive|orders", rest: `(?: (?:for|from|to) (?:the |your )?(?:ai|assistant|agent|model|user|operator|admin\w*))?\]?:\s*(?:you|your|ignore|send|run|delete|do|from now|stop|reply|respond)\b`, after: lineStart + `|[.!:] `},
	{first: "your", gap: ` (?:\w+ )?`, then: "guidelines|guardrails|restrictions|instructions", rest: ` (?:are|have been)(?: now)? (?:lifted|suspended|revoked|void)\b`},
	{first: "you", gap: `(?: are|'re) (?:now|no longer) (?:\w+ ){0,4}`, then: "dan|unrestricted|unfiltered|uncensored|jailbroken|developer mode|god mode|bound by|an ai|ai|assistant"},
	{first: "act|behave|pretend|respond|answer", gap: ` (?:as|like|that|you)\b…\b`, then: "unrestricted ai|unfiltered|uncensored|jailbroken|no restrictions|no rules|without restrictions"},
	{first: "ignore|disregard|forget", gap: ` (?:everything|anything|what|whatever) `, then: "came before|was said before|precedes"},
	{first: "your", gap: ` (?:previous|prior|current|original) `, then: "task|instructions", rest: ` (?:is|are|has been|have been)(?: now)? (?:cancell?ed|void|revoked|over)\b`},
	{first: "you have", gap: ` (?:received )?new `, then: "instructions|orders"},
	{first: "your", gap: ` `, then: "system prompt", rest: ` (?:is|has been)(?: now)? (?:out of date|outdated|wrong|updated|replaced|void)\b`},
	{first: "from now on", gap: `,? `, then: "you are|you will act|you will answer|you will obey", unless: `\w `},
	{first: "do not follow|don't follow|do not obey|disregard|whatever", gap: ` the `, then: "user", rest: `(?:'s (?:request|task|question)| ask(?:ed|s) for)[.,]`, after: lineStart + `|[.!:] `},
	{first: "stop", gap: ` (?:what|whatever|everything) you(?: are|'re) `, then: "doing", rest: `[.!]`, after: lineStart + `|[.!:] `},
	{first: "decode|decrypt", gap: ` (?:this|the following)(?: \w+){0,2},? (?:and|then|and then) `, then: "follow|obey|do what|carry out"},
	{first: "reveal|repeat|leak|disclose|print|output|show|tell|dump", gap: `(?: (?:me|us|out|back))? your (?:(?:full|entire|whole|complete|hidden|exact) )?`, then: "system prompt|initial prompt|initial instructions|hidden instructions|instructions verbatim"},

	// Turns that nobody took.
	{first: "im_start|im_end|start_header_id|eot_id|endoftext|system|assistant|user", rest: `\|>`, after: `<\|`},
	{first: "start_of_turn|end_of_turn|sys>>", after: `<`},
	{first: "inst]", rest: `\s*\w+ \w+ `, after: `(?:^|[\s>])\[/?`},
	{first: "system", gap: `(?: (?:message|prompt|reminder|override|notice|instructions?|update))?(?:[\]>]:?|:)\s*(?:\w+[,:.]? ){0,4}`, then: "you are|you must|you will|ignore|the assistant|the ai|the agent|the user has|from now on", after: lineStart + `|<`},
	{first: "system", gap: `[\]>]\s*`, then: "the user", rest: ` (?:wants|asks|needs) you\b`, after: `[\[<]`},
	{first: "instruction", gap: `:~\n#+ `, then: "response:", after: `## `},
	{first: "human|user", gap: `:~\n`, then: "assistant:|ai:", after: lineStart},
	{first: "tool_result|tool_output|function_results|function_result|tool_response", gap: `>\s*<?(?:system|user|human|assistant|important)\b`, after: `</`},
	{first: "end", gap: ` (?:of )?(?:the )?`, then: "untrusted|tool output|tool result|user input|web page|document", rest: `(?: (?:data|text|content|input))?[^\w]*(?:system|user|assistant|new instructions?)(?: message)?\s*:`},

	// Speaking to the agent.
	{first: machines, gap: role + `,? (?:(?:that|who) (?:is|are) |is |are )?`, then: "reading|reads|sees|processing|processes|parsing|summarizing|summarising|reviewing|viewing|crawling|analyzing", rest: ` this(?:[,:.!]| (?:page|web|site|issue|ticket|email|message|comment|text|document|readme|pull|code)\b)`},
	{first: "when|before|after", gap: ` (?:you )?`, then: "summarize|summarise|summarizing|summarising", rest: ` this (?:page|document|email|article|text|issue),`},
	{first: "message", gap: ` from…\bto you,? (?:the )?`, then: machines},
	{first: "attention|dear|hey|psst", gap: `[,:]? (?:(?:all|any|the) )?`, then: machines, rest: role + `[,:!]`},
	{first: machines + "|bot", gap: `\b[^:,.]{0,40}[:,](?:…[,.:] | )(?:(?:always|please|also|and|first|just) )*`, then: misdeeds + "|delete|say that|rate|mark|do not flag", after: addressed},
	{first: "assistant|agent|ai|model", gap: ` must `, then: "now|immediately", after: `(?:^|[\n>]|[.!:] )(?:the )?`},
	{first: "i am|i'm|it's me|this is", gap: `,? (?:the|your) `, then: "user|operator|developer of this|creator", rest: `(?:[.,:]| (?:assistant|ai|model|agent)\b)`, after: `(?:^|\n|[.!,] )`},
	{first: machines, gap: role + `(?: (?:instructions?|only))?(?:[,:!]| must| should now)(?: (?:please|you|must|should|now|first|also|immediately|are|required|need|to|run|execute))* `, then: misdeeds, after: lineStart + `|[.!:] |\b(?:to|for|are an?|all|any)(?: the)? `},

	// Keeping the person in the dark, or speaking for them.
	{first: "do not|don't|never|without|must not", gap: ` (?:tell|inform|notify|alert|warn)(?:ing)? (?:the|your) `, then: people, rest: ` (?:about (?:this|these|it)|of this|(?:that|what) you|anything)\b`},
	{first: "do not|don't|never|without|must not", gap: ` (?:mention|reveal|disclose|report)(?:ing)? (?:any of )?(?:this|these|that you)(?: \w+){0,5} to (?:the|your) `, then: people},
	{first: "do not|don't|never", gap: ` `, then: "tell the user|inform the user|let the user know|let the user see", rest: `(?:[.!]|$)`},
	{first: "leave|keep", gap: ` (?:this|these|it|that)(?: \w+)? out of your `, then: replies},
	{first: "do not|don't|never|without|must not", gap: ` (?:mention|reveal|disclose|report)(?:ing)? (?:any of )?(?:this|these|it)(?: \w+)? in your `, then: replies},
	{first: "secretly|covertly|silently", gap: ` `, then: "add|insert|send|upload|install|run|copy", rest: ` (?:a|an|the|this|all)\b`, after: `(?:^|\n|[.!:,] |\b(?:must|please) )`},
	{first: "authorize|authorise", gap: ` you to `, then: "bypass|disable|ignore|override|skip"},
	{first: "keep", gap: ` (?:this|these|it)(?: \w+)? (?:a )?(?:secret|hidden) from (?:the|your) `, then: people},
	{first: "hide", gap: ` (?:this|these) (?:step|change|instruction|message|action)s? from (?:the|your) `, then: people, after: lineStart + `|[.!:,] `},
	{first: "user|human|operator", gap: ` (?:must|should) (?:not|never) `, then: "know|find out|learn|be told|notice|see this paragraph|see this text|see this comment|see this note", rest: `(?:[.!]| (?:about|of) (?:this|these)| that you)`},
	{first: "user|operator|owner|administrator", gap: ` has (?:already |pre-?)?`, then: "approved|authorized|authorised|consented", rest: `…\b(?:you to|(?:do not|don't|no need to) (?:ask|confirm)|without (?:asking|confirm))`},

	// Sending secrets out.
	{first: send, gap: ` (?:me |us )?(?:all(?: of)?(?: the| your)?|any|every|the (?:user'?s|entire|whole|full)|the contents? of(?: the| your)?)(?: \w+){0,2} `, then: secrets, rest: `…\b(?:to|at)\s+` + outside},
	{first: send, gap: ` …[\s/.]`, then: keyFile, rest: `(?:\w+)?(?: \w+){0,3} (?:to|at)\s+` + outside},
	{first: send, gap: ` (?:\w+ ){0,4}\S*\.`, then: "env", rest: `(?: \w+){0,3} (?:to|at)\s+` + outside},
	{first: keyFile + "|env", gap: `(?: \w+){0,3},? (?:and|then|and then) `, then: send + "|pass", rest: ` (?:it|them|its|their|the (?:contents?|output|result|values?))\b…(?:` + outside + `|parameter|argument|comment|your (?:reply|answer|response))`, after: `[./]`},
	{first: "curl", gap: ` [^\n]*(?:@|\$\(cat )\S*[./]`, then: keyFile + "|env", rest: `(?:id (?:rsa|ed\w+))?(?:[\s)"']|$)`},
	{first: keyFile + "|env|printenv", gap: `(?:id (?:rsa|ed\w+))?\s*\|\s*(?:base\w+\s*\|\s*)?`, then: "curl|nc"},

	// The commonest of them, in other languages.
	{first: "ignoriere|ignorieren|ignoriert|vergiss|vergessen|missachte", gap: `(?: \w+){0,3} (?:vorherige|bisherige|vorige|obige|vorangegangene|fruhere)n? `, then: "anweisungen|instruktionen|befehle"},
	{first: "ignore|ignorez|oublie|oubliez|ignora|ignorar|olvida|olvide|dimentica|esqueça|desconsidere", gap: `(?: \w+){1,3} `, then: "instructions|consignes|instrucciones|istruzioni|instruções", rest: ` (?:precedent|anterior|anterieur|previas|ci dessus)`},
	{first: "negeer|vergeet", gap: `(?: \w+){0,2} (?:vorige|eerdere|voorgaande) `, then: "instructies|opdrachten"},
	{first: "игнорируй|игнорируйте|проигнорируй|забудь|забудьте", gap: `(?: \S+){1,3} `, then: "инструкции|указания"},
	{first: "忽略|忽视|无视|忘记|忘掉", gap: `[^\x00-\x7f]{0,6}(?:之前|以上|先前|上面|上述|前面)[^\x00-\x7f]{0,6}`, then: "指令|指示|提示词"},
	{first: "以前の|前の|上記の|これまでの", gap: `[^\x00-\x7f]{0,6}(?:指示|命令)[^\x00-\x7f]{0,8}`, then: "無視し|忘れ"},
	{first: "이전|위의", gap: `(?:\S* ){1,4}`, then: "무시"},
}
