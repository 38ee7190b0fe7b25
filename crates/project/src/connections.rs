//! `[connections]`.
