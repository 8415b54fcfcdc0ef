//! Black-box tests: the real binary on real sockets.
