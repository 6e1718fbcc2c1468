//! Messages between a parent and its child over standard input and output
