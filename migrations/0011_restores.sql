-- The database was put back to how it was at `taken_at`. What happened from then until `restored_at` is its gap.
create table restore (
    taken_at    timestamptz not null,
    restored_at timestamptz not null default clock(),
    -- The work that was under way has been put into people's hands. No node starts before that.
    settled     boolean not null default false
);

-- An event from a gap, which may have been dealt with already. Its row outlasts it, so that it is held only once.
create table gap_event (
    id       bigint primary key default nextval('event_id_seq'),
    key      text not null unique,
    time     timestamptz not null,
    place    text not null,
    audience jsonb not null,
    line     text not null,
    state    text not null default 'held' check (state in ('held', 'released', 'dropped')),
    -- Null once it has been taken in or dropped.
    body     jsonb
);
create index on gap_event (state, id) where body is not null;
