create table accounts (
    id         bigint primary key,
    name       text not null,
    plan       text not null,
    updated_at timestamptz not null default now()
);
insert into accounts (id, name, plan) values (1, 'Bakery', 'basic'), (2, 'Florist', 'pro'), (3, 'Garage', 'basic');
