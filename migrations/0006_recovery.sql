-- How its present piece of work is going, and how often in a row a step in it has not come back.
alter table task add vitals jsonb not null default '{}', add crashes integer not null default 0;

alter table action
    -- Why the runtime made it in its actor's name, and the action that it checks or undoes.
    add purpose  text,
    add subject  bigint references action,
    -- What its agent's guards said of it.
    add cautions text[] not null default '{}',
    -- How the call went, and what reviewers made of it.
    add readings jsonb not null default '{}';
create index on action (subject) where subject is not null;
