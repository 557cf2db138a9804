-- Finds the recent write that an event from Steward's own account is the effect of.
create index on action (tool, deadline) where risk <> 'read';
