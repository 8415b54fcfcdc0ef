//! A fake provider that the demo, the tests and the benchmark share.
