//! The table-function loop, over Arrow.
