model_list:
  - model_name: mixed
    litellm_params:
      model: azure/mini-eu
      api_base: https://shop.openai.azure.com/
      api_version: 2024-10-21
      order: 1
  - model_name: mixed
    litellm_params: { model: bedrock/converse/amazon.nova-pro-v1:0, aws_region_name: eu-west-1, order: 2 }
  - model_name: claude
    litellm_params: { model: claude-haiku-4-5, api_base: "https://relay.example/anthropic" }
  - model_name: llama
    litellm_params: { model: ollama_chat/llama3.1:8b, api_base: "http://gpu-1:11434" }
  - model_name: quick
    litellm_params: { model: groq/openai/gpt-oss-20b }
  - model_name: vertex
    litellm_params: { model: vertex_ai/gemini-2.5-pro, vertex_project: shop }
