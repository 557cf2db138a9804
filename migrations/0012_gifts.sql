-- A grant that ends takes those beneath it along.
create index on "grant" (parent) where parent is not null;
