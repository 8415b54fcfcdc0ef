-- What a script can use. For luau-lsp, add this file to `luau-lsp.types.definitionFiles`.

export type Role = "system" | "user" | "assistant"
export type Message = { role: Role | "tool", text: string }
export type ToolCall = { id: string, name: string, arguments: string }
export type Outcome = "ok" | "refused" | "client_error" | "failed" | "cancelled"
export type Failure = { status: number, outcome: Outcome, message: string }
export type Summary = { outcome: Outcome, input_tokens: number, output_tokens: number, seconds: number, text: string }

declare class Decider
  function reject(self, status: number, message: string?): ()
  function reply(self, text: string): ()
  function route(self, model: string): ()
  function retry(self): ()
end

declare class Request extends Decider
  function id(self): string
  function tenant(self): string?
  function model(self): string
  function endpoint(self): string
  function tokens(self): number
  function header(self, name: string): string?
  function get(self, field: string): any
  function set(self, field: string, value: any): ()
  function question(self): string
  function tools(self): { string }
  function messages(self): { Message }
  function texts(self): { string }
  function set_texts(self, texts: { [number]: string }): ()
  function insert(self, position: number, role: Role, text: string): ()
  function remove(self, position: number): ()
  function set_response_header(self, name: string, value: string): ()
  function set_priority(self, priority: number): ()
  function note(self, note: string): ()
  function tag_cache(self, tag: string): ()
  function vary_cache(self, version: string): ()
  function skip_cache(self): ()
  function remember(self, key: string, value: any): ()
  function recall(self, key: string): any
end

declare class Event extends Decider
  function text(self): string
  function set_text(self, text: string): boolean
  function tool_calls(self): { ToolCall }
  function is_last(self): boolean
  function hold(self): ()
  function drop(self): ()
  function finish(self): ()
  function held_text(self): string
  function clear_held(self): ()
end

declare class Answer extends Decider
  function text(self): string
  function set_text(self, text: string): boolean
  function tool_calls(self): { ToolCall }
  function stop(self): "end" | "length" | "tool_calls" | "filtered"
end

declare settings: any
declare json: { null: any, array: <T>(items: { T }?) -> { T }, encode: (value: any) -> string, decode: (text: string) -> any }
declare log: { info: (...any) -> (), warn: (...any) -> () }
declare metrics: { count: (name: string, amount: number?) -> () }
declare state: {
  get: (key: string) -> any,
  set: (key: string, value: any, seconds: number?) -> (),
  add: (key: string, amount: number, seconds: number?) -> number,
}
declare gateway: { ask: (model: string, prompt: string | { Message }, max_tokens: number?) -> (string?, string?) }
