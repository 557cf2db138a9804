-- What a linked person asked for lately, in one line: of an agent, or as a command.
create table habit (
    event  bigint primary key references event on delete cascade,
    person text not null,
    agent  text,
    tool   text,
    words  text not null,
    at     timestamptz not null default clock(),
    check (num_nonnulls(agent, tool) = 1)
);
create index on habit (at);

-- A row is never deleted, since its key is what keeps it from being proposed again.
create table shortcut (
    id          bigint primary key generated always as identity,
    key         text not null unique,
    form        jsonb not null,
    -- What a command is typed as.
    name        text,
    audience    jsonb not null,
    -- How often it had been seen, and whom it was proposed to.
    times       integer not null,
    people      text[] not null,
    accepted_by text[] not null default '{}',
    state       text not null check (state in ('proposed', 'accepted', 'declined', 'removed')),
    created_at  timestamptz not null default clock()
);
create unique index on shortcut (name) where state = 'accepted';
