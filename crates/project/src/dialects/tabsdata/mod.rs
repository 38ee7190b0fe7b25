//! Tabsdata functions.

pub(super) fn load(_: &mut crate::Loader) -> tablemill_model::Result<()> {
    Ok(())
}
