-- A site is a host's data folder. The nodes of one site have the same workspaces on disk.
alter table node add column site text;
-- While this site has a node, the job can run only there.
alter table job add column site text;

create table workspace (
    -- Its task's id, or its agent's name.
    name     text primary key,
    site     text not null,
    -- The folder that is current; any other is stale. Null until it is made, and once it is deleted.
    copy     text,
    -- Who may see what was put into it, and the first stranger whose words were.
    contents jsonb not null default '{"audience": "public"}',
    -- What a command under way could bring in. It stands if the command's end is never recorded.
    exposure jsonb,
    -- The action after which its top layer was taken, and whether it has changed since.
    snapshot bigint references action,
    unsaved  boolean not null default false,
    -- It was deleted for being idle, and nobody has been told yet.
    expired  boolean not null default false,
    -- Its last use.
    task     bigint references task,
    failed   boolean not null default false,
    used_at  timestamptz not null default clock()
);

-- A workspace's snapshot: all its files, and then each change.
create table layer (
    workspace text not null references workspace,
    seq       bigint generated always as identity,
    content   bytea not null,
    primary key (workspace, seq)
);
alter table layer alter content set storage external;

-- What a push is about to send, so that it can be looked for after a crash.
create table push (
    action  bigint primary key references action,
    commit  text not null,
    -- The branch did not exist.
    created boolean not null
);

-- Who could see a repository when it was last checked out.
create table checkout (
    repository text primary key,
    audience   jsonb not null
);
