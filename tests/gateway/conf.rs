//! The files in `conf/` name only what the binary really has.
