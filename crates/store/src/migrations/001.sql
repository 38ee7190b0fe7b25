-- Times are milliseconds since 1970. Paths are relative to the data folder.

-- Tells this store's files from another's, where both keep them in one folder.
create table identity (id text not null);
insert into identity values (lower(hex(randomblob(8))));

-- Immutable contents: a schema and a list of files, as JSON.
create table versions (
    id       text primary key,
    contents text not null,
    rows     integer not null,
    bytes    integer not null,
    extends  text,              -- the version whose rows come first in this one
    digest   text,              -- of the rows in any order; filled in when first needed
    created  integer not null,
    removed  integer not null default 0  -- whether `gc` has let its files go
);

-- One published execution of a step.
create table builds (
    id       integer primary key,
    recipe   text not null,
    warnings text not null,
    plots    text,              -- a version that holds them as files
    state    text
);

create table commits (
    seq     integer primary key,
    id      text not null unique,
    parent  integer references commits,
    branch  text not null,
    run     text,
    time    integer not null,
    message text not null
);
create index commits_by_run on commits (run);

-- What a commit says about one table.
create table entries (
    id        integer primary key,
    committed integer not null references commits,
    name      text not null collate nocase,
    version   text not null,
    build     integer not null references builds,
    retired   integer not null,
    origin    integer not null,  -- the entry that brought this version; often this one
    prior     integer            -- the entry that brought the version before it
);
create index entries_by_commit on entries (committed);

create table branches (
    name text primary key,
    head integer references commits
);
insert into branches (name) values ('main');

-- The latest entry of each table on each branch, so that reading needs no walk through history.
create table heads (
    branch text not null references branches on delete cascade,
    name   text not null collate nocase,
    entry  integer not null references entries,
    primary key (branch, name)
) without rowid;

-- What steps yielded, published or not, by the fingerprint of what they were given.
create table batches (
    id          integer primary key,
    fingerprint text not null,
    batch       text not null,
    pending     text collate nocase,  -- its step, until that next publishes
    created     integer not null
);
create index batches_by_fingerprint on batches (fingerprint);
create index pending_batches on batches (pending) where pending is not null;

-- What a write strategy made of a batch and a base version.
create table results (
    fingerprint text primary key,
    version     text not null,
    pending     text collate nocase,
    created     integer not null
) without rowid;
create index pending_results on results (pending) where pending is not null;

create table runs (
    seq     integer primary key,
    id      text not null unique,
    branch  text not null,
    started integer not null,
    report  text                -- null while it runs, and if it was killed
);

-- The version that each exported file was last written from.
create table exports (
    target  text primary key,
    version text not null
) without rowid;
