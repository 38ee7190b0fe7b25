-- What is owed to other systems. A row is written by the commit that causes it, and goes once it has arrived.
create table outbox (
    seq      integer primary key autoincrement,
    id       text not null unique,
    target   text not null,     -- deliveries to one target arrive in order
    env      text,
    name     text not null collate nocase,
    version  text not null,
    locator  text not null,     -- with its placeholders filled in
    created  integer not null,
    attempts integer not null default 0,
    error    text
);

-- The latest version that was put in the outbox for each target.
create table targets (
    name    text not null collate nocase,
    target  text not null,
    env     text,
    place   text,               -- where the connection led then
    version text not null,
    primary key (name, target)
) without rowid;
