//! tokenweir: a programmable LLM gateway.

pub mod simulator;
