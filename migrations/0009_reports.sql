-- What `status` lists an action under. Words that arrived are no news.
alter table action add standing text generated always as (case
    when task is null and actor <> 'system' or tool = 'sign' or purpose = 'check' then null
    when state in ('failed', 'denied') or verification = 'contradicted' then 'failed'
    when state = 'ready' and attempts > 0 then 'delayed'
    when tool in ('reply', 'notice') then null
    when verification = 'verified' then 'verified'
    when state = 'partial' or verification in ('checking', 'unverified') then 'uncertain'
end) stored;
create index on action (standing, updated_at) where standing is not null;
create index on action (actor, standing, updated_at) where standing is not null;

create index on task (updated_at);
create index on grant_use (at);
create index on grant_use (actor, at);
create index on spend (agent, at);
create index on action ((args ->> 'question')) where tool = 'person.answer';

alter table memory add changed_at timestamptz not null default clock();
create function note_change() returns trigger language plpgsql as $$
begin
    if tg_op = 'INSERT' or (new.state, new.pinned, new.at) <> (old.state, old.pinned, old.at) then
        new.changed_at = clock();
    end if;
    return new;
end $$;
create trigger note_change before insert or update on memory for each row execute function note_change();
create index on memory (changed_at) where kind <> 'working';

-- A person's thumb on an agent's words.
create table rating (
    action bigint not null references action on delete cascade,
    person text not null,
    is_up  boolean not null,
    primary key (action, person)
);

-- A status message that is kept up to date.
create table board (
    place text primary key,
    -- The command that pinned it, and whose view it shows.
    action bigint not null,
    owner text not null,
    agent text,
    shown text not null default ''
);
