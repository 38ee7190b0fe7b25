-- Mixed into digests of environment variables, so that a guessed value cannot be looked up in a ready table.
alter table identity add column salt text not null default '';
update identity set salt = lower(hex(randomblob(16)));

-- How a version's rows relate to an earlier version's, where it does not extend that version.
create table ancestry (
    version  text not null,
    parent   text not null,
    relation text not null,
    primary key (version, parent)
) without rowid;
