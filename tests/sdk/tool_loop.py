"""Runs two-turn tool loops through the official SDKs and prints, as JSON, how they ended.

Usage: python tool_loop.py GATEWAY_URL KEY MODEL...

Each model's first turn is followed up by every model.
"""

import json
import sys
from typing import Any

import anthropic
import openai

URL, KEY, *MODELS = sys.argv[1:]
OPENAI = openai.OpenAI(base_url=f"{URL}/v1", api_key=KEY, max_retries=0)
ANTHROPIC = anthropic.Anthropic(base_url=URL, api_key=KEY, max_retries=0)

QUESTION: Any = {"role": "user", "content": "How is the weather?"}
WEATHER = {"Oslo": "snow", "北京": "sun"}
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
FUNCTION = {"name": "weather", "parameters": SCHEMA, "strict": True}

# What the model said, and what the turn adds to the history.
Turn = tuple[str, list[Any]]


def run_tool(arguments: str) -> str:
    return WEATHER[json.loads(arguments)["city"]]


def chat(model: str, history: list[Any], streamed: bool) -> Turn:
    tools = [{"type": "function", "function": FUNCTION}]
    request: Any = {"model": model, "messages": history, "tools": tools}
    answer: Any
    if streamed:
        with OPENAI.chat.completions.stream(**request) as stream:
            answer = stream.get_final_completion()
    else:
        answer = OPENAI.chat.completions.create(**request)
    message = answer.choices[0].message
    results = [
        {
            "role": "tool",
            "tool_call_id": call.id,
            "content": run_tool(call.function.arguments),
        }
        for call in message.tool_calls or []
    ]
    return message.content, [message, *results]


def responses(model: str, history: list[Any], streamed: bool) -> Turn:
    tools = [{"type": "function", **FUNCTION}]
    request: Any = {"model": model, "input": history, "tools": tools}
    answer: Any
    if streamed:
        with OPENAI.responses.stream(**request) as stream:
            answer = stream.get_final_response()
    else:
        answer = OPENAI.responses.create(**request)
    results = [
        {
            "type": "function_call_output",
            "call_id": item.call_id,
            "output": run_tool(item.arguments),
        }
        for item in answer.output
        if item.type == "function_call"
    ]
    return answer.output_text, [*answer.output, *results]


def messages(model: str, history: list[Any], streamed: bool) -> Turn:
    tools = [{"name": "weather", "input_schema": SCHEMA}]
    request: Any = {"model": model, "messages": history, "tools": tools}
    answer: Any
    if streamed:
        with ANTHROPIC.messages.stream(max_tokens=99, **request) as stream:
            answer = stream.get_final_message()
    else:
        answer = ANTHROPIC.messages.create(max_tokens=99, **request)
    results = [
        {
            "type": "tool_result",
            "tool_use_id": block.id,
            "content": WEATHER[block.input["city"]],
        }
        for block in answer.content
        if block.type == "tool_use"
    ]
    text = "".join(block.text for block in answer.content if block.type == "text")
    return text, [
        {"role": "assistant", "content": answer.content},
        {"role": "user", "content": results},
    ]


def loops() -> list[dict[str, object]]:
    runs: list[dict[str, object]] = []
    for client in chat, responses, messages:
        for streamed in False, True:
            for first in MODELS:
                _, added = client(first, [QUESTION], streamed)
                for second in MODELS:
                    answer, _ = client(second, [QUESTION, *added], streamed)
                    run = {"client": client.__name__, "streamed": streamed}
                    runs.append({**run, "first": first, "second": second, "answer": answer})
    return runs


def raised(client: anthropic.Anthropic, **request: Any) -> str | None:
    try:
        client.messages.create(max_tokens=9, messages=[QUESTION], **request)
    except anthropic.APIStatusError as error:
        return type(error).__name__
    return None


if __name__ == "__main__":
    search = [{"type": "web_search_20250305", "name": "web_search"}]
    counted = ANTHROPIC.messages.count_tokens(model="chat", messages=[QUESTION])
    seen = {
        "loops": loops(),
        "models": [model.id for model in ANTHROPIC.models.list()],
        "counted": counted.input_tokens,
        "errors": [
            raised(ANTHROPIC.with_options(api_key="wrong"), model="chat"),
            raised(ANTHROPIC, model="unknown"),
            raised(ANTHROPIC, model="chat", tools=search),
        ],
    }
    print(json.dumps(seen))
