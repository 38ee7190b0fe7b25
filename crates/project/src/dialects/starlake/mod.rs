use std::path::Path;
pub(super) fn load(_: &mut crate::Loader) -> tablemill_model::Result<()> {
    Ok(())
}
pub fn is_project(_: &Path) -> bool {
    false
}
pub(super) fn has_environment(_: &Path, _: &str) -> bool {
    false
}
pub(crate) fn unit_tests(
    _: &crate::Config,
) -> tablemill_model::Result<Vec<tablemill_model::Result<crate::unit_tests::UnitTest>>> {
    Ok(Vec::new())
}

pub const REJECTED: &str = "audit.rejected";
pub fn task_table(_: &tablemill_model::Graph, _: &str) -> Option<tablemill_model::TableName> {
    None
}
pub fn compiled(_: &tablemill_model::Step) -> tablemill_model::Result<String> {
    Ok(String::new())
}
pub fn is_about_loads(_: &tablemill_model::Error) -> bool {
    true
}
