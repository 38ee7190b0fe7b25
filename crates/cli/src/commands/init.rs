//! `init`: writes a small working project.

use std::path::Path;

use tablemill_model::{Error, Result};

use crate::output::{self, err};

const FILES: [(&str, &str); 4] = [
    ("tablemill.toml", include_str!("../starter/tablemill.toml")),
    ("tables/raw/orders.csv", include_str!("../starter/tables/raw/orders.csv")),
    ("tables/sales/daily.sql", include_str!("../starter/tables/sales/daily.sql")),
    ("tables/sales/customers.py", include_str!("../starter/tables/sales/customers.py")),
];

pub fn init(folder: &Path, target: Option<&Path>, json: bool) -> Result<()> {
    let root = target.map_or_else(|| folder.to_owned(), |target| folder.join(target));
    let shown =
        root.strip_prefix(".").ok().filter(|path| !path.as_os_str().is_empty()).unwrap_or(&root).display();
    if let Some((name, _)) = FILES.iter().find(|(name, _)| root.join(name).symlink_metadata().is_ok()) {
        return Err(Error::usage(format!("`{shown}` already has `{name}`")).hint("give `init` a new folder"));
    }
    for (name, text) in FILES {
        let path = root.join(name);
        path.parent().map(fs_err::create_dir_all).transpose()?;
        fs_err::write(path, text)?;
    }
    let enter = if root == Path::new(".") { String::new() } else { format!("  cd {shown}\n") };
    err(&format!(
        "Wrote a project in `{shown}`. Next:\n{enter}  tablemill run\n  tablemill sql \"from sales.daily\"\n"
    ));
    if json {
        output::json(&serde_json::json!({ "path": root, "files": FILES.map(|(name, _)| name) }))
    } else {
        Ok(())
    }
}
