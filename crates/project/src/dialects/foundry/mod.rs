//! Foundry repositories.

pub(super) fn load(_: &mut crate::Loader) -> tablemill_model::Result<()> {
    Ok(())
}

pub(super) fn is_project(_: &std::path::Path) -> bool {
    false
}
