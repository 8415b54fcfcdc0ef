//! Any client dialect reaches any provider.
