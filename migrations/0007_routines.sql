-- One version of one routine.
create table routine (
    id         bigint primary key generated always as identity,
    name       text not null,
    version    integer not null,
    -- Whose traces it was found in. Null for one that is a file among the definitions.
    agent      text,
    head       jsonb not null,
    code       text not null,
    state      text not null,
    reason     text,
    -- The schemas of its tools, as it first knew them.
    schemas    jsonb not null,
    -- How to tell that its agent is doing its work by hand.
    signature  jsonb,
    evidence   jsonb not null,
    -- Who may see the constants in its code, and the first stranger whom the work behind it had read.
    audience   jsonb not null default '"public"',
    stranger   text,
    artifact   bigint references artifact,
    -- The action that asks the manager to adopt it.
    request    bigint references action,
    -- The latest action when it was found, or when it was withdrawn.
    mark       bigint not null,
    created_at timestamptz not null default clock(),
    expires_at timestamptz,
    unique (name, version)
);
create index on routine (agent) where state in ('candidate', 'proposed', 'active');

-- A call of a routine. It is under way while its action is pending.
create table run (
    action      bigint primary key references action,
    routine     bigint not null references routine,
    -- The actions that its script has made, in order.
    calls       bigint[] not null default '{}',
    -- Whether it went well. Null if it has not ended, or says nothing of its routine.
    went_well   boolean,
    saved_calls integer not null default 0,
    saved_usd   double precision not null default 0
);
create index on run (routine, action);

-- An event with a pre-check joins its task only once the read `probe` has found something.
alter table delivery
    add precheck jsonb,
    add probe    bigint references action,
    drop constraint delivery_fate_check,
    add check (fate in ('joined', 'expired', 'stopped', 'screened'));
alter table schedule add precheck jsonb;
