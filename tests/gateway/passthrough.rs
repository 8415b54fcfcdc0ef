//! Paths that are carried through unread.
