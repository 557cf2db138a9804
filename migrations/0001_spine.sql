-- The one clock that all nodes share. Leases alone use now(), so a test can replace this function
-- to move time without making nodes look dead.
create function clock() returns timestamptz language sql stable as 'select now()';

create function refuse_change() returns trigger language plpgsql as $$
begin
    raise exception '% is append-only', tg_table_name;
end $$;

-- Work ---------------------------------------------------------------------------------------------

create table node (
    id          integer primary key generated always as identity,
    host        text not null,
    alive_until timestamptz not null
);

create sequence lease;

-- A row is a lane: it runs on one node at a time, and finds its own work. While it runs, due_at is
-- infinity unless more work has arrived.
create table job (
    kind      text not null,
    key       text not null,
    priority  smallint not null,
    due_at    timestamptz not null,
    failures  integer not null default 0,
    node      integer,
    -- Unique so that a fence (FOR KEY SHARE) holds off a new claim, but not an enqueue.
    lease     bigint unique,
    -- A listener has accepted all that happened before its present lease.
    caught_up boolean not null default false,
    -- It can run only on the node that runs this listener.
    beside    text,
    primary key (kind, key)
);
create index job_queue on job (priority desc, due_at) where node is null;
create index job_due on job (due_at) where node is null;

-- Who exists ---------------------------------------------------------------------------------------

create table definition (
    id         bigint primary key generated always as identity,
    name       text not null,
    digest     text not null,
    source     text not null,
    created_at timestamptz not null default clock(),
    unique (name, digest)
);

-- The newest set is the one in force.
create table definition_set (
    id           bigint primary key generated always as identity,
    digest       text not null,
    definitions  bigint[] not null,
    folder       text not null,
    published_at timestamptz not null default clock()
);
create index on definition_set (digest);

-- What each machine's folder of definitions last held, which tells an edit from an old copy.
create table folder (
    name   text primary key,
    actors text[] not null,
    -- The digest of the set that its files last stood for.
    basis  text
);

-- An account's name is tied to its id once, since names can change hands.
create table account (
    channel text not null,
    name    text not null,
    id      text not null,
    primary key (channel, name)
);
create index on account (channel, id);

-- What commands have changed about the team. Nodes cache it, and reload when the revision moves.
create table roster (revision bigint not null);
insert into roster values (0);

create table link (
    channel text not null,
    name    text not null,
    person  text not null,
    primary key (channel, name)
);

create table link_code (
    code       text primary key,
    account    jsonb not null,
    expires_at timestamptz not null
);

create table absence (
    person text primary key,
    until  timestamptz not null,
    cover  text not null
);

-- An agent that is paused or retired. `all` stands for every agent.
create table hold (
    actor   text primary key,
    retired boolean not null,
    by      text not null
);

create table "grant" (
    id         bigint primary key generated always as identity,
    holder     text not null,
    parent     bigint references "grant",
    rule       jsonb not null,
    -- Where the holder's definition states it.
    line       integer,
    -- Who gave it at run time.
    giver      text,
    -- Who made it, if it is a standing approval of its parent's ask.
    approvers  text[] not null default '{}',
    expires_at timestamptz,
    -- A stated grant that is revoked stays so for as long as its definition states it.
    revoked    boolean not null default false,
    created_at timestamptz not null default clock(),
    ended_at   timestamptz
);
create index on "grant" (holder) where ended_at is null;

-- What happened ------------------------------------------------------------------------------------

create table event (
    id          bigint primary key generated always as identity,
    key         text unique,
    kind        text not null,
    time        timestamptz not null,
    accepted_at timestamptz not null default clock(),
    place       text not null,
    audience    jsonb not null,
    resource    text not null,
    author      jsonb,
    actor       text,
    trusted     boolean not null,
    stranger    text,
    summary     text not null,
    text        text,
    data        jsonb not null,
    reference   jsonb,
    cause       bigint,
    depth       integer not null,
    -- Steward took it as said to itself.
    addressed   boolean not null default false,
    -- Why nothing came of it.
    skipped     text
);
create index on event (place, id);
create index on event (split_part(place, '#', 1), id) where key is not null;
create index on event (actor, accepted_at) where not trusted;
create index on event (accepted_at) where skipped is not null;

create table cursor (
    name     text primary key,
    position jsonb not null
);

-- Tasks --------------------------------------------------------------------------------------------

create table task (
    id         bigint primary key generated always as identity,
    agent      text not null,
    place      text not null,
    parent     bigint references task,
    -- Its parent, that one's parent, and so on.
    ancestors  bigint[] not null default '{}',
    -- The parent's action that its conclusion is the result of.
    serves     bigint,
    driver     text not null default 'model',
    -- A helper's share of its parent's tools and budget.
    tools      text[],
    budget     jsonb not null default '{}',
    -- What people have asked of it, which a follow-up inherits.
    requirements text[] not null default '{}',
    -- It was replaced by a clean one.
    ended      boolean not null default false,
    created_at timestamptz not null default clock(),
    state      text not null,
    reason     text,
    audience   jsonb not null,
    tainted_by text,
    ready_at   timestamptz,
    -- The job that is taking a step in it, for an agent that takes several at once.
    lease      bigint,
    priority   smallint not null default 0,
    updated_at timestamptz not null default clock(),
    -- The present wake-up.
    wakeup     integer not null default 0,
    woke_at    timestamptz not null default clock(),
    cause      bigint references event,
    depth      integer not null default 0,
    requesters text[] not null default '{}',
    post_to    text not null,
    answers    boolean not null default false,
    steps      integer not null default 0,
    setbacks   integer not null default 0,
    for_stranger boolean not null default false,
    -- Wake-ups by others than linked people, and since when they are counted.
    burst      integer not null default 0,
    burst_from timestamptz not null default clock()
);
create unique index on task (agent, place) where parent is null and not ended;
create index on task using gin (ancestors) where parent is not null;
create index on task (place);
create index on task (agent, priority desc, ready_at) where ready_at is not null;
create index on task (agent, updated_at);
create index on task (id) where state in ('working', 'waiting', 'paused', 'taken_over');

-- A task's history.
create table entry (
    task bigint not null references task,
    seq  integer not null,
    at   timestamptz not null default clock(),
    body jsonb not null,
    -- So that a history can be searched without opening its bodies.
    kind text generated always as (body ->> 'kind') stored,
    primary key (task, seq)
);
create trigger append_only before update on entry execute function refuse_change();

-- An event on its way into a task.
create table delivery (
    task       bigint not null references task,
    event      bigint not null references event,
    interest   text,
    -- Null when the event only carries on what the task was doing.
    answers    boolean,
    requesters text[] not null,
    post_to    text,
    priority   smallint not null,
    created_at timestamptz not null default clock(),
    due_at     timestamptz not null,
    expires_at timestamptz,
    -- It wakes nobody, and joins along with the next event that does.
    quiet      boolean not null,
    fate       text check (fate in ('joined', 'expired', 'stopped')),
    primary key (task, event)
);
create index on delivery (task, due_at) where fate is null;
create index on delivery (event);
create index on delivery (interest, due_at) where interest is not null;

-- A call of a model or of a priced tool. Until it is settled, the figures are a reservation.
create table spend (
    id            bigint primary key generated always as identity,
    agent         text not null,
    -- The budgets that it counts against, beside its agent's and the installation's.
    scopes        text[] not null,
    for_stranger  boolean not null,
    -- The model or the tool.
    what          text not null,
    at            timestamptz not null default clock(),
    steps         integer not null,
    usd           double precision not null,
    input_tokens  integer not null,
    cached_tokens integer not null default 0,
    output_tokens integer not null,
    settled       boolean not null
);
-- A list of pending entries would be read through by every search.
create index on spend using gin (scopes) with (fastupdate = off) where scopes <> '{}';
create index on spend (at);

-- A budget that people have allowed once more, for one period.
create table raise (
    scope text not null,
    unit  text not null,
    at    timestamptz not null default clock()
);
create index on raise (scope, at);

-- The ledger ---------------------------------------------------------------------------------------

create table action (
    id           bigint primary key generated always as identity,
    actor        text not null,
    tool         text not null,
    args         jsonb not null,
    risk         text not null,
    resources    text[] not null,
    place        text not null,
    task         bigint references task,
    wakeup       integer,
    cause        bigint references event,
    depth        integer not null,
    why          text,
    -- Its task as it stood then: who had asked, which stranger it had heard, who may see what it had read.
    requesters   text[] not null,
    tainted_by   text,
    heard        jsonb not null,
    -- What a notice is about, and whom it is for.
    topic        text,
    addressee    text,
    -- The post that it edits.
    replaces     bigint references action,
    marker       text not null unique,
    lane         text not null,
    created_at   timestamptz not null default clock(),

    state        text not null,
    note         text,
    due_at       timestamptz not null default clock(),
    attempts     integer not null default 0,
    repeats      integer not null default 0,
    sent_at      timestamptz,
    deadline     timestamptz,
    result       jsonb,
    authors      jsonb not null default '[]',
    stranger     text,
    audience     jsonb not null default '"public"',
    verification text,
    looks        integer not null default 0,
    evidence     jsonb,
    -- Its task has had a result for it, so further news arrives as an event.
    reported     boolean not null default false,
    stopped      boolean not null default false,
    -- It was shadowed, and a person has taken it up.
    drafted      boolean not null default false,
    updated_at   timestamptz not null default clock()
);
create index on action (lane, id) where state in ('proposed', 'ready', 'sent');
create index on action (task, id);
create index on action (place, id);
create index on action (topic) where topic is not null;
create index on action (state, tool) where state in ('unknown', 'pending');
create index on action ((args #>> '{card,id}')) where args ? 'card';
create index on action (updated_at) where risk <> 'read';
create index on action using gin (resources) where tainted_by is not null and risk <> 'read';
create index on action (actor, id) where state = 'shadowed';
alter table event add foreign key (cause) references action;
alter table task add foreign key (serves) references action;

create table transition (
    id     bigint primary key generated always as identity,
    action bigint not null references action,
    at     timestamptz not null default clock(),
    state  text not null,
    note   text
);
create index on transition (action);
create trigger append_only before update on transition execute function refuse_change();

create table grant_use (
    "grant" bigint not null references "grant",
    action  bigint not null references action,
    -- Whose use it counts as: the actor's, or a giver's further up.
    actor   text not null,
    amount  double precision not null,
    at      timestamptz not null default clock(),
    primary key (action, "grant", actor)
);
create index on grant_use ("grant", at);

create table approval (
    id         bigint primary key generated always as identity,
    action     bigint not null unique references action,
    -- The id of the ordered list that it is an item of, from this table's own sequence.
    list       bigint,
    terms      jsonb not null,
    preview    text not null,
    pin        jsonb,
    state      text not null,
    created_at timestamptz not null default clock(),
    expires_at timestamptz,
    reminders  integer not null default 0,
    closed_at  timestamptz
);
create index on approval (id) where state = 'open';
create index on approval (list) where list is not null;

create table vote (
    approval bigint not null references approval,
    person   text not null,
    approves boolean not null,
    reason   text,
    -- For how long they would approve the like of it.
    always   text,
    -- The command that cast it.
    action   bigint not null references action,
    primary key (approval, person)
);

-- One person's copy of one or more requests. The token is kept here, away from the ledger.
create table request (
    card      text not null,
    person    text not null,
    approvals bigint[] not null,
    token     text not null unique,
    primary key (card, person)
);
create index on request using gin (approvals);
create sequence bundle;

-- What waits to be sent to a person, so that several things can go as one message.
create table outbox (
    person   text not null,
    event    bigint references event,
    approval bigint references approval,
    due_at   timestamptz not null,
    check (num_nonnulls(event, approval) = 1)
);
create index on outbox (person, due_at);

-- Schedules ----------------------------------------------------------------------------------------

create table schedule (
    id       bigint primary key generated always as identity,
    origin   text not null,
    owner    text not null,
    -- The agent that it wakes, or the person that it reminds.
    target   text not null,
    place    text not null,
    audience jsonb not null,
    cron     text,
    zone     text not null,
    note     text,
    -- The definition's interest that it stands for.
    interest text,
    cause    bigint references action,
    -- The task that set it.
    task     bigint references task,
    -- Null once it has ended.
    next_at  timestamptz
);
create index on schedule (target) where next_at is not null;
create index on schedule (owner) where next_at is not null;

create table slot (
    schedule bigint not null references schedule,
    due_at   timestamptz not null,
    outcome  text not null check (outcome in ('ran', 'merged', 'skipped')),
    note     text,
    event    bigint references event,
    primary key (schedule, due_at)
);

-- Postgres's own compression is several times slower, but a server may have been built with no other.
do $$ begin
    alter table entry alter body set compression lz4;
    alter table event alter summary set compression lz4, alter text set compression lz4, alter data set compression lz4;
    alter table action alter args set compression lz4, alter result set compression lz4;
exception when feature_not_supported then null;
end $$;
