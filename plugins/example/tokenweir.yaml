providers:
  local: { url: "http://127.0.0.1:8000/v1" }
plugins:
  - redact
  - max_question: { characters: 40 }
