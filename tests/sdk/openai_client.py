"""Calls a gateway through the official SDK and prints, as JSON, what came back.

Usage: OPENAI_BASE_URL=... OPENAI_API_KEY=... python openai_client.py answers|faults
"""

import json
import sys
from collections.abc import Callable

import openai
from openai import OpenAI
from openai.types.chat import ChatCompletionMessageParam

PROMPT = "Say hello."
MESSAGES: list[ChatCompletionMessageParam] = [{"role": "user", "content": PROMPT}]


def chat(client: OpenAI, model: str) -> str | None:
    answer = client.chat.completions.create(model=model, messages=MESSAGES)
    return answer.choices[0].message.content


def chat_streamed(client: OpenAI, model: str) -> str:
    chunks = client.chat.completions.create(model=model, messages=MESSAGES, stream=True)
    # As in most applications, this breaks on a usage chunk that nobody asked for.
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def chat_assembled(client: OpenAI, model: str) -> str | None:
    with client.chat.completions.stream(model=model, messages=MESSAGES) as stream:
        return stream.get_final_completion().choices[0].message.content


def completion(client: OpenAI, model: str) -> str:
    return client.completions.create(model=model, prompt=PROMPT).choices[0].text


def completion_streamed(client: OpenAI, model: str) -> str:
    chunks = client.completions.create(model=model, prompt=PROMPT, stream=True)
    return "".join(chunk.choices[0].text for chunk in chunks)


def response_streamed(client: OpenAI, model: str) -> str:
    with client.responses.stream(model=model, input=PROMPT) as stream:
        return stream.get_final_response().output_text


def answers(client: OpenAI) -> dict[str, object]:
    embeddings = client.embeddings.create(model="chat", input=["one", "two"])
    return {
        "models": [model.id for model in client.models.list()],
        "chat": chat(client, "chat"),
        "chat_streamed": chat_streamed(client, "chat"),
        "chat_assembled": chat_assembled(client, "chat"),
        "completion": completion(client, "chat"),
        "completion_streamed": completion_streamed(client, "chat"),
        "response": client.responses.create(model="chat", input=PROMPT).output_text,
        "response_streamed": response_streamed(client, "chat"),
        "embedding_sizes": [len(item.embedding) for item in embeddings.data],
    }


def outcome(call: Callable[[OpenAI, str], object], client: OpenAI, model: str) -> object:
    """The call's result, or the name of the SDK's exception."""
    try:
        return call(client, model)
    except openai.OpenAIError as error:
        return type(error).__name__


def faults(client: OpenAI) -> dict[str, object]:
    return {
        "wrong_key": outcome(chat, client.with_options(api_key="wrong"), "quiet"),
        "forbidden_model": outcome(chat, client, "forbidden"),
        "provider_down": outcome(chat, client, "down"),
        "chat_cut": outcome(chat_streamed, client, "cut"),
        "response_cut": outcome(response_streamed, client, "cut"),
        "chat_with_heartbeats": outcome(chat_streamed, client, "quiet"),
        "response_with_heartbeats": outcome(response_streamed, client, "quiet"),
    }


if __name__ == "__main__":
    scenario = {"answers": answers, "faults": faults}[sys.argv[1]]
    print(json.dumps(scenario(OpenAI())))
