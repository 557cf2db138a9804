-- The audit ----------------------------------------------------------------------------------------

-- Triggers write a record here in the transaction of its change, so that writers share no lock. It moves into the
-- chain once it has been committed.
create table unsealed (
    id      bigint primary key generated always as identity,
    at      timestamptz not null default clock(),
    kind    text not null,
    actor   text not null,
    subject text,
    task    bigint,
    action  bigint,
    -- Names and numbers, which stay. Anybody's words go into the body, which can be erased.
    facts   jsonb not null,
    body    jsonb,
    salt    uuid not null default gen_random_uuid()
);

-- `json` keeps the very text that was hashed. Nothing refers to other tables, whose rows may be pruned sooner.
create table audit (
    seq      bigint primary key,
    at       timestamptz not null,
    kind     text not null,
    actor    text not null,
    subject  text,
    task     bigint,
    action   bigint,
    facts    json not null,
    digest   bytea,
    previous bytea not null,
    hash     bytea not null,
    salt     text,
    body     json
);
create index on audit (action) where action is not null;
create index on audit (task) where task is not null;
create index on audit (subject) where subject is not null;
create index on audit (seq) where body is not null;
create index on audit using brin (at);

create trigger append_only before update of seq, at, kind, actor, subject, task, action, facts, digest, previous, hash
    or truncate on audit execute function refuse_change();
create trigger erase_only before update on audit for each row when (new.body is not null or new.salt is not null)
    execute function refuse_change();
create trigger prune_only before delete on audit when (current_setting('steward.pruning', true) is distinct from 'on')
    execute function refuse_change();

-- The latest record. Whoever seals, erases or prunes locks it.
create table audit_head (seq bigint not null, hash bytea not null);
insert into audit_head values (0, decode(repeat('00', 32), 'hex'));

-- The command that this transaction is carrying out, if any.
create function acting() returns bigint language sql stable as
$$ select nullif(current_setting('steward.action', true), '')::bigint $$;

-- The fields of these objects that hold something, or null if none does.
create function fields(variadic objects jsonb[]) returns jsonb language plpgsql immutable as $$
begin
    return (select jsonb_object_agg(key, value) from unnest(objects) as it, jsonb_each(it) where value not in ('null', '[]'));
end $$;

-- Whether a tool's arguments are a memory's words or may quote them, which `forget` could not find here again.
create function is_off_record(tool text) returns boolean language sql immutable as
$$ select tool in ('memory.remember', 'memory.share', 'memory.search', 'plan.update', 'notice') $$;

-- Records a change as the acting command's, or else as the runtime's own.
create function audit_change(kind text, subject text, concerning bigint, facts jsonb, body jsonb) returns void
language plpgsql as $$
begin
    insert into unsealed (kind, actor, subject, task, action, facts, body)
    select kind, coalesce((select actor from action where id = acting()), 'system'), subject,
           (select task from action where id = it.id), it.id,
           coalesce(fields(facts, jsonb_build_object('by', 'X-' || nullif(acting(), it.id))), '{}'), fields(body)
    from coalesce(concerning, acting()) as it (id);
end $$;

-- An action's first transition is the gate's ruling on it.
create function audit_transition() returns trigger language plpgsql as $$
declare
    ruling text := case new.state when 'ready' then 'allow' when 'proposed' then 'ask'
                                  when 'denied' then 'deny' when 'shadowed' then 'shadow' end;
begin
    if ruling is not null and exists (select from transition where action = new.action and id < new.id) then
        ruling := null;
    end if;
    insert into unsealed (kind, actor, task, action, facts, body)
    select coalesce('ruling.' || ruling, 'action.' || translate(new.state, ' -', '__')), actor, task, id,
           jsonb_build_object('tool', tool, 'risk', risk) || case when ruling is null then '{}' else jsonb_strip_nulls(
               jsonb_build_object('event', 'E-' || cause, 'definitions', (select max(id) from definition_set))) end,
           case
               when ruling is not null then fields(
                   jsonb_build_object('note', new.note, 'place', place, 'resources', resources, 'requesters', requesters,
                                      'tainted_by', tainted_by),
                   case when not is_off_record(tool) then jsonb_build_object('args', args, 'why', why) end)
               -- What a read found and what a built-in tool answered are no effects.
               when new.state = 'succeeded' and (attempts = 0 or risk = 'read') then null
               else fields(jsonb_build_object(
                   'note', new.note,
                   'result', case when new.state = 'succeeded' then result end,
                   'evidence', case when new.state = 'verified' and not is_off_record(tool) then evidence end))
           end
    from action where id = new.action;
    return null;
end $$;
create trigger audit after insert on transition for each row execute function audit_transition();

create function audit_approval() returns trigger language plpgsql as $$
begin
    perform audit_change(
        'approval.' || case when tg_op = 'INSERT' then 'opened' when new.state = old.state then 'changed' else new.state end,
        'A-' || new.id, new.action, jsonb_build_object('tool', tool, 'list', 'A-' || new.list),
        case when tg_op = 'INSERT' or new.state = old.state then jsonb_build_object(
            'terms', new.terms, 'pin', new.pin, 'expires_at', new.expires_at,
            'preview', case when not is_off_record(tool) then new.preview end) end)
    from action where id = new.action;
    return null;
end $$;
create trigger audit_new after insert on approval for each row execute function audit_approval();
create trigger audit after update on approval for each row when (new.state <> old.state or new.terms <> old.terms)
    execute function audit_approval();

create function audit_vote() returns trigger language plpgsql as $$
begin
    perform audit_change('approval.vote', 'A-' || new.approval, action,
                         jsonb_build_object('approves', new.approves, 'always', new.always),
                         jsonb_build_object('reason', new.reason))
    from approval where id = new.approval;
    return null;
end $$;
create trigger audit after insert or update of approves on vote for each row execute function audit_vote();

create function audit_grant() returns trigger language plpgsql as $$
begin
    perform audit_change(
        case when tg_op = 'INSERT' then 'grant.added' when new.revoked <> old.revoked then 'grant.revoked' else 'grant.ended' end,
        'G-' || new.id, null,
        jsonb_build_object('holder', new.holder, 'giver', new.giver, 'parent', 'G-' || new.parent,
                           'approvers', new.approvers, 'expires_at', new.expires_at),
        case when tg_op = 'INSERT' then jsonb_build_object('rule', new.rule) end);
    return null;
end $$;
create trigger audit_new after insert on "grant" for each row execute function audit_grant();
create trigger audit after update on "grant" for each row
    when (new.revoked <> old.revoked or new.ended_at is distinct from old.ended_at) execute function audit_grant();

create function audit_definitions() returns trigger language plpgsql as $$
begin
    perform audit_change('definition.published', null, null, jsonb_build_object('definitions', new.id),
                         jsonb_build_object('folder', new.folder));
    perform audit_change(
        case when was.id is null then 'definition.added' when it.id is null then 'definition.removed' else 'definition.changed' end,
        name, null, jsonb_build_object('definitions', new.id, 'version', it.id, 'was', was.id),
        jsonb_build_object('source', it.source))
    from (select * from definition where id = any(new.definitions)) as it
    full join (select id, name from definition where id in (
                   select unnest(definitions) from definition_set
                   where id = (select max(id) from definition_set where id < new.id))) as was using (name)
    where it.id is distinct from was.id order by name;
    return null;
end $$;
create trigger audit after insert on definition_set for each row execute function audit_definitions();

create function audit_routine() returns trigger language plpgsql as $$
begin
    perform audit_change('routine.' || new.state, new.name, null, jsonb_build_object('version', new.version, 'agent', new.agent),
                         jsonb_build_object('reason', new.reason, 'code', case when tg_op = 'INSERT' then new.code end));
    return null;
end $$;
create trigger audit_new after insert on routine for each row execute function audit_routine();
create trigger audit after update on routine for each row when (new.state <> old.state) execute function audit_routine();

-- It comes before the insert, so that settings which were seen before are recorded too.
create function audit_settings() returns trigger language plpgsql as $$
begin
    perform audit_change('settings.loaded', new.name, null, '{}', jsonb_build_object('source', new.source));
    return new;
end $$;
create trigger audit before insert on definition for each row when (new.name = 'steward.toml')
    execute function audit_settings();

-- Erases the bodies of these records, and records that it did.
create function erase_bodies(records bigint[], actor text, subject text, reason text) returns bigint
language plpgsql as $$
declare
    erased bigint[];
begin
    with done as (update audit set body = null, salt = null where seq = any(records) and body is not null returning seq)
    select array_agg(seq order by seq) into erased from done;
    insert into unsealed (kind, actor, subject, facts)
    select 'audit.erased', actor, subject, jsonb_build_object('records', erased, 'reason', reason) where erased is not null;
    return coalesce(cardinality(erased), 0);
end $$;

-- Erases the bodies in which a task that saw an entry has repeated it.
create function erase_quotes(gone memory, actor text) returns void language plpgsql as $$
declare
    words text := lower(rtrim(substr(to_jsonb(gone.text)::text, 2), '".!'));
    tasks bigint[] := array(select task from sight where memory = gone.id) || gone.task;
begin
    if words <> '' and exists (select from audit where task = any(tasks) and strpos(lower(body::text), words) > 0
                               union all
                               select from unsealed where task = any(tasks) and strpos(lower(body::text), words) > 0) then
        perform from audit_head for update;
        update unsealed set body = null, facts = facts || jsonb_build_object('erased_for', 'M-' || gone.id)
        where task = any(tasks) and strpos(lower(body::text), words) > 0;
        perform erase_bodies(array(select seq from audit where task = any(tasks) and strpos(lower(body::text), words) > 0),
                             actor, 'M-' || gone.id, 'it was forgotten');
    end if;
end $$;
create index on sight (memory);

-- No record holds an entry's text or subject.
create function audit_memory() returns trigger language plpgsql as $$
declare
    facts jsonb := jsonb_strip_nulls(jsonb_build_object(
        'scope', new.scope, 'basis', new.basis, 'state', new.state, 'pinned', new.pinned, 'held', new.stranger is not null,
        'event', 'E-' || new.event, 'successor', 'M-' || new.successor));
begin
    if tg_op = 'INSERT' then
        insert into unsealed (kind, actor, subject, task, action, facts)
        values ('memory.added', new.author, 'M-' || new.id, new.task, acting(), facts);
    -- Any command may be the one to notice that time has run out.
    elsif new.state = 'expired' then
        insert into unsealed (kind, actor, subject, facts) values ('memory.expired', 'system', 'M-' || new.id, facts);
    else
        perform audit_change('memory.' || case when new.state in (old.state, 'active') then 'changed' else new.state end,
                             'M-' || new.id, null, facts, null);
        -- An agent cannot erase its own trail this way.
        perform erase_quotes(old, actor) from action where id = acting() and task is null and new.state = 'forgotten';
    end if;
    return null;
end $$;
create trigger audit_new after insert on memory for each row execute function audit_memory();
create trigger audit after update on memory for each row
    when ((new.state, new.text, new.basis, new.pinned, new.stranger, new.at, new.expires_at) is distinct from
          (old.state, old.text, old.basis, old.pinned, old.stranger, old.at, old.expires_at))
    execute function audit_memory();

-- Commands over HTTP -------------------------------------------------------------------------------

create table token (
    id         bigint primary key generated always as identity,
    person     text not null,
    name       text,
    digest     bytea not null unique,
    created_at timestamptz not null default clock(),
    expires_at timestamptz,
    used_at    timestamptz,
    revoked    boolean not null default false
);

create function audit_token() returns trigger language plpgsql as $$
begin
    -- A token is made and revoked at the command line, unless it ends because its person is gone.
    insert into unsealed (kind, actor, subject, facts, body)
    values (case when new.revoked then 'token.revoked' else 'token.created' end,
            case when current_setting('application_name') like 'steward token.%' then 'operator' else 'system' end,
            'K-' || new.id, fields(jsonb_build_object('person', new.person, 'expires_at', new.expires_at)),
            fields(jsonb_build_object('name', new.name)));
    return null;
end $$;
create trigger audit after insert or update of revoked on token for each row execute function audit_token();

-- What came of a request, which a retry with the same key is given again.
create table api_request (
    event  bigint primary key references event,
    digest bytea not null,
    action bigint not null references action
);

-- Pruning and traces -------------------------------------------------------------------------------

-- A pruned row has lost its words. It stays, since an event's key, a notice's topic, a write's taint and a grant's
-- uses have to outlast them. `trace` is the W3C traceparent of the span that made the row, if traces are on.
alter table event add pruned boolean not null default false, add trace text;
alter table action add pruned boolean not null default false, add trace text;
create index on artifact (digest) where digest is not null;
