// Code generated from api/wire by: go test ./api/web -update. DO NOT EDIT.

declare namespace wire {
  interface Block {
    reason: string;
    scrubbed?: string;
    turn: string;
  }
  interface BrowserKey {
    key: string;
  }
  interface Card {
    action: 'command' | 'read' | 'write' | 'edit' | 'glob' | 'search' | 'list' | 'fetch' | 'network' | 'secret' | 'tool' | 'notice';
    action_id: string;
    answer?: 'allow' | 'always' | 'workspace' | 'branches' | 'deny';
    answered_by?: string;
    arguments?: string;
    background?: boolean;
    command?: string;
    created_at: string;
    cwd?: string;
    diff?: string;
    ended_at?: string;
    expires_at: string;
    host?: string;
    id: string;
    kind: 'command' | 'read' | 'write' | 'network' | 'secret' | 'tool' | 'notice';
    message?: string;
    name?: string;
    needs_value?: boolean;
    offers?: Array<Offer> | null;
    opens?: Opens;
    ordinary: boolean;
    passage?: string;
    path?: string;
    pattern?: string;
    port?: number;
    project: string;
    reason?: string;
    reasons: Array<Reason>;
    report?: string;
    request?: string;
    rule?: string;
    send?: boolean;
    server?: string;
    source?: string;
    state: 'pending' | 'allowed' | 'denied' | 'expired' | 'withdrawn' | 'unattended';
    stdin?: string;
    tool?: string;
    trial?: Trial;
    trigger?: string;
    tunnel?: boolean;
    turn: string;
    variables?: Array<string> | null;
    workspace: string;
  }
  interface CardDecision {
    answer: 'allow' | 'always' | 'workspace' | 'branches' | 'deny';
    message?: string;
    value?: string;
  }
  interface Challenge {
    challenge: string;
  }
  interface Check {
    cure?: string;
    detail: string;
    name: string;
    result: 'ok' | 'warning' | 'failed';
  }
  interface CheckRun {
    command: string;
    exit_code: number;
    output?: string;
  }
  interface Checkpoint {
    cause: 'turn-start' | 'turn-end' | 'harmful' | 'undo' | 'undo-end';
    command?: string;
    id: string;
    taken_at: string;
    turn?: string;
    workspace: string;
  }
  interface Command {
    action: 'command' | 'read' | 'write' | 'edit' | 'glob' | 'search' | 'list' | 'fetch' | 'network' | 'secret' | 'tool';
    allowed_by?: string;
    background?: boolean;
    card?: string;
    command: string;
    cwd: string;
    duration_ms: number;
    exit_code: number | null;
    held?: Array<string> | null;
    id: string;
    limit?: 'time' | 'memory' | 'pids' | 'disk';
    project: string;
    queued?: boolean;
    reason?: string;
    refusal?: Reason;
    started_at: string;
    status: 'running' | 'done' | 'refused' | 'timed_out';
    stderr: string;
    stderr_bytes: number;
    stdout: string;
    stdout_bytes: number;
    truncated?: boolean;
    turn: string;
    workspace: string;
  }
  interface Diff {
    commit: string;
    left_behind?: string;
    patch: string;
    runs_checks?: boolean;
    truncated?: boolean;
  }
  interface Event {
    action?: string;
    card?: string;
    card_kind?: string;
    card_state?: string;
    command?: string;
    duration_ms?: number;
    exit_code?: number;
    id: number;
    project?: string;
    status?: string;
    stream?: 'stdout' | 'stderr';
    text?: string;
    time: string;
    trigger?: string;
    turn?: string;
    type: string;
    workspace?: string;
  }
  interface Finding {
    accepted?: boolean;
    commit?: string;
    diff?: string;
    id: string;
    matched?: string;
    next?: string;
    path?: string;
    rule: string;
    severity: 'blocked' | 'accept' | 'ask';
    why: string;
  }
  interface Gate {
    changed: Array<string>;
    checks?: Array<CheckRun> | null;
    commit: string;
    commits: number;
    findings: Array<Finding>;
    merged?: boolean;
    passed: boolean;
    result?: string;
    target: string;
    workspace: string;
  }
  interface HeldDecision {
    answer: 'accept' | 'drop';
    path: string;
    project: string;
  }
  interface HeldFile {
    held_at: string;
    id: string;
    path: string;
    reason: string;
    stored_at: string;
  }
  interface LeftPath {
    path: string;
    why: string;
  }
  interface NetworkGrant {
    access: 'fetch' | 'send' | 'tunnel' | 'service' | 'publish';
    created_at?: string;
    id?: string;
    lifetime: 'turn' | 'session' | 'workspace' | 'always';
    project?: string;
    source: string;
    target: string;
    turn?: string;
    workspace?: string;
  }
  interface NewMerge {
    accept?: Array<string> | null;
    commit?: string;
    host_env?: Array<string> | null;
    include_my_changes?: boolean;
    keep?: boolean;
    message?: string;
    squash?: boolean;
  }
  interface NewNetworkGrant {
    access: 'fetch' | 'send' | 'tunnel' | 'service' | 'publish';
    project?: string;
    target: string;
    turn?: string;
    workspace?: string;
  }
  interface NewPairing {
    code: string;
    public_key: string;
  }
  interface NewPullRequest {
    api_url?: string;
    base?: string;
    body?: string;
    draft?: boolean;
    gate?: NewMerge;
    include_my_commits?: boolean;
    remote?: string;
    ssh_agent?: string;
    title?: string;
    token?: string;
  }
  interface NewRule {
    effect: 'allow' | 'deny';
    pattern: string;
    project: string;
  }
  interface Offer {
    answer: 'always' | 'workspace' | 'branches';
    label: string;
    pattern?: string;
    scope: 'program' | 'line' | 'branches' | 'host';
  }
  interface Opens {
    read?: Array<string> | null;
    write?: Array<string> | null;
  }
  interface Pairing {
    id: string;
  }
  interface Paths {
    count: number;
    first?: Array<string> | null;
  }
  interface Place {
    kind: 'blocked' | 'secret' | 'steering' | 'exempt';
    pattern: string;
    source: 'built-in' | 'settings' | 'project';
  }
  interface Problem {
    code: 'invalid' | 'unauthorized' | 'refused' | 'not_found' | 'conflict' | 'too_large' | 'busy' | 'unavailable' | 'failed';
    detail: string;
    findings?: Array<Finding> | null;
    gate?: Gate;
    status: number;
    title: string;
  }
  interface PullRequest {
    base: string;
    branch: string;
    created: boolean;
    gate: Gate;
    number: number;
    url: string;
  }
  interface Reason {
    matched?: string;
    next?: string;
    rule: string;
    why: string;
  }
  interface Report {
    checks: Array<Check>;
    ok: boolean;
  }
  interface Rule {
    created_at?: string;
    digest?: string;
    effect: 'allow' | 'deny';
    id?: string;
    pattern: string;
    project: string;
    scope: 'program' | 'line' | 'branches';
    source: string;
    workspace?: string;
  }
  interface SecretCopy {
    name: string;
    path: string;
    removed: boolean;
  }
  interface SignIn {
    challenge: string;
    pairing: string;
    signature: string;
  }
  interface Trial {
    changed: Paths;
    created: Paths;
    deleted: Paths;
    exit_code?: number;
    note: string;
    state: 'running' | 'done' | 'cut_short' | 'unavailable';
  }
  interface Turn {
    copies?: Array<SecretCopy> | null;
    deadline: string;
    ended_at?: string;
    id: string;
    refused?: Array<Command> | null;
    started_at: string;
    token?: string;
    unattended: boolean;
    workspace: string;
  }
  interface Undone {
    changed: Array<string>;
    changed_count: number;
    left: Array<LeftPath>;
    left_count: number;
    not_covered: Array<LeftPath>;
    not_covered_count: number;
    saved?: string;
    stopped?: number;
    to: Checkpoint;
    was_merged?: boolean;
  }
  interface Update {
    commit: string;
    conflicts: Array<string>;
    from: string;
    next?: string;
    status: 'up-to-date' | 'merged' | 'conflict';
    workspace: string;
  }
  interface Work {
    block?: Block;
    commit?: string;
    target: string;
    unmerged: boolean;
  }
  interface Workspace {
    branch: string;
    created_at: string;
    engine: string;
    id: string;
    image: string;
    in_place: boolean;
    level: string;
    name: string;
    parent?: string;
    personal?: boolean;
    project: string;
    turn?: string;
    work?: Work;
  }
}
