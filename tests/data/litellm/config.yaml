include: [vendors.yaml]

local: &local
  api_base: os.environ/MAIN
  api_key: os.environ/MAIN_KEY

model_list:
  - model_name: chat
    litellm_params:
      <<: *local
      model: openai/small
      weight: 3
      order: 1
      input_cost_per_token: 1.5e-07
      output_cost_per_token: 0.0000006
      additional_drop_params: [logit_bias]
    model_info: { access_groups: [everyday], max_input_tokens: 8000 }
  - model_name: chat
    litellm_params:
      <<: *local
      model: openai/small-2
      weight: 1
      order: 1
      rpm: 600
      input_cost_per_token: 0
      output_cost_per_token: 0
  - model_name: spare
    litellm_params:
      model: hosted_vllm/Qwen/Qwen3-8B
      litellm_credential_name: backup
      temperature: 0.2
      input_cost_per_token: 0
      output_cost_per_token: 0
  - model_name: short
    litellm_params: { <<: *local, model: openai/short }
  - model_name: long
    litellm_params: { model: openai/long, litellm_credential_name: backup }
  - model_name: openai/*
    litellm_params: { <<: *local, model: openai/* }

credential_list:
  - credential_name: backup
    credential_values: { api_base: os.environ/BACKUP, api_key: sk-written-in-place }

router_settings:
  routing_strategy: simple-shuffle
  model_group_alias: { 助手: chat }
  context_window_fallbacks: [{ short: [long] }]
  num_retries: 0
  timeout: 45.5
  allowed_fails: 2
  cooldown_time: 30

litellm_settings:
  drop_params: True
  fallbacks: [{ chat: [spare, missing] }]
  success_callback: [langfuse]

general_settings:
  master_key: sk-old-master
  database_url: postgresql://proxy:db-password@db/litellm
