-- Bytes, kept once however many artifacts hold them.
create table blob (
    digest  text primary key,
    content bytea not null
);

create table artifact (
    id         bigint primary key generated always as identity,
    author     text not null,
    name       text not null,
    -- Counts the author's artifacts of this name.
    version    integer not null,
    media_type text not null,
    size       bigint not null,
    digest     text references blob,
    -- Why there is no content.
    note       text,
    -- Its source: the event that it came with, or the action that made it.
    event      bigint references event,
    action     bigint references action,
    task       bigint references task,
    audience   jsonb not null,
    stranger   text,
    created_at timestamptz not null default clock(),
    unique (author, name, version)
);
create index on artifact (event) where event is not null;
create index on artifact (action) where action is not null;
