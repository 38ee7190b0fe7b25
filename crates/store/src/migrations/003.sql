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

-- Whether the store began in format 2, when environments shared one store and marks named no owner.
alter table identity add column is_upgraded integer not null default 0;
update identity set is_upgraded = (select user_version > 0 from pragma_user_version);

-- The id that the store writes under, and where the catalog was when it took that id. See `ownership.rs`.
alter table identity add column owner text not null default '';
alter table identity add column folder text not null default '';
alter table identity add column inode text not null default '';
-- Whether the list of the files that it took over is in the shared place for data.
alter table identity add column has_lease integer not null default 0;

-- The other ids whose work is this store's, the oldest first. The empty id stands for whatever names no owner.
create table owners (
    seq       integer primary key,
    owner     text not null unique,
    has_marks integer not null,           -- whether its marks count as this store's
    has_files integer not null default 1  -- whether its data files do
);
insert into owners (owner, has_marks) values ('', 1);

-- Marks of other stores that `store claim` found, and that the next delivery may replace.
create table claims (
    locator text not null,
    mark    text not null,
    primary key (locator, mark)
) without rowid;

-- Where the latest version went, with its placeholders filled in.
alter table targets add column locator text;
update targets set locator = (
    select locator from outbox o where o.target = targets.target and o.version = targets.version order by seq desc);

-- What was learned of a data file after its version was written.
create table files (
    path     text primary key,
    digest   text,              -- for a file whose version has no checksum
    modified integer not null,  -- the file's time when it was last hashed
    damaged  integer not null,
    excused  integer not null default 0  -- whether the damage stops being an error once no published table has the file
) without rowid;
create index damaged_files on files (path) where damaged;

-- Whether `gc` has taken the log, and the rows in the report.
alter table runs add column expired integer not null default 0;

-- The steps, tables and failures that each run's report names.
create table mentions (
    field text not null,
    text  text not null,
    run   integer not null,
    primary key (field, text, run)
) without rowid;
insert or ignore into mentions
select key, atom, seq from runs, json_tree(report)
where type = 'text' and (key in ('name', 'table') or key = 'status' and atom = 'failed');

create index entries_by_name on entries (name, committed);
