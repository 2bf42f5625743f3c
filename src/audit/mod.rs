//! The hash-chained logs.
