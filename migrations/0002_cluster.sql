-- The processes that some replica has heard from lately: executors by boot id, and replicas, which have no address.
CREATE TABLE processes (
    id uuid PRIMARY KEY,
    address text,
    last_seen timestamptz NOT NULL
);

ALTER TABLE executions ADD request_id uuid NOT NULL;
