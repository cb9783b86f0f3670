-- Every write is one call of a function, so no lock is held across a round trip, and nothing
-- depends on the session, which a pooler may change between calls.

CREATE TABLE nodes (
    id bigint PRIMARY KEY,
    address text NOT NULL,
    key text NOT NULL,
    certificate bytea,
    release text NOT NULL,
    catalog_revision bigint NOT NULL,
    heard_at timestamptz NOT NULL
);

CREATE TABLE spaces (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name bytea NOT NULL UNIQUE,
    epoch bigint NOT NULL DEFAULT 0,
    -- An epoch ends with the database server that gave it out, since the next may hold less.
    server_start timestamptz,
    owner bigint REFERENCES nodes ON DELETE SET NULL,
    must_move boolean NOT NULL DEFAULT false,
    -- How far the namespace's fences are ahead of this database's clock.
    fence_lead bigint NOT NULL DEFAULT 0
);

CREATE TABLE entries (
    space integer NOT NULL,
    key bytea NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (space, key)
) WITH (autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_scale_factor = 0.05);
-- Values come compressed.
ALTER TABLE entries ALTER value SET STORAGE EXTERNAL;

-- How many events each owner found in the log, by which the one before can tell if any were lost.
CREATE TABLE tenures (
    space integer REFERENCES spaces ON DELETE CASCADE,
    epoch bigint,
    events bigint NOT NULL,
    PRIMARY KEY (space, epoch)
);

CREATE TABLE losses (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    noticed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    node text NOT NULL,
    description text NOT NULL
);

CREATE FUNCTION micros(timestamptz) RETURNS bigint LANGUAGE sql STABLE
AS $$ SELECT (extract(epoch FROM $1) * 1000000)::bigint $$;

-- The store

CREATE FUNCTION commit_synchronously() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
END $$;

-- Epochs follow the clock, so that one which the database has lost is not given out again.
CREATE FUNCTION acquire(space_name bytea, node bigint) RETURNS bigint LANGUAGE plpgsql
SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
    raised bigint;
BEGIN
    PERFORM commit_synchronously();
    IF node IS NULL AND NOT EXISTS (SELECT FROM spaces WHERE name = space_name) THEN
        INSERT INTO spaces (name) VALUES (space_name) ON CONFLICT DO NOTHING;
    END IF;
    UPDATE spaces
    SET epoch = greatest(epoch + 1, micros(clock_timestamp())), server_start = pg_postmaster_start_time()
    WHERE name = space_name AND owner IS NOT DISTINCT FROM node
    RETURNING epoch INTO raised;
    RETURN raised;
END $$;

-- Unlike a plain read, the lock keeps the epoch from rising before the commit. It is also a write,
-- which a primary that has lost its synchronous standby cannot complete.
CREATE FUNCTION lock_space(space_name bytea, at_epoch bigint) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    locked integer;
BEGIN
    PERFORM commit_synchronously();
    SELECT id INTO locked FROM spaces
    WHERE name = space_name AND epoch = at_epoch AND server_start = pg_postmaster_start_time()
    FOR NO KEY UPDATE;
    RETURN locked;
END $$;

CREATE FUNCTION commit_batch(
    space_name bytea, at_epoch bigint, put_keys bytea[], put_values bytea[], deleted_keys bytea[]
) RETURNS boolean LANGUAGE plpgsql
SET search_path FROM CURRENT SET lock_timeout = '8s' AS $$
DECLARE
    locked integer := lock_space(space_name, at_epoch);
BEGIN
    IF locked IS NULL THEN
        RETURN false;
    END IF;
    IF cardinality(deleted_keys) > 0 THEN
        DELETE FROM entries WHERE space = locked AND key = ANY (deleted_keys);
    END IF;
    IF cardinality(put_keys) > 0 THEN
        INSERT INTO entries SELECT locked, * FROM unnest(put_keys, put_values)
        ON CONFLICT (space, key) DO UPDATE SET value = excluded.value;
    END IF;
    RETURN true;
END $$;

-- After a failover, some connections may still lead to the old primary, which holds less.
CREATE FUNCTION space_id(space_name bytea, at_server bigint) RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF at_server <> micros(pg_postmaster_start_time()) THEN
        RAISE 'it has been restarted or replaced';
    END IF;
    RETURN (SELECT id FROM spaces WHERE name = space_name);
END $$;

CREATE FUNCTION read_values(space_name bytea, at_server bigint, keys bytea[])
RETURNS SETOF bytea LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    its_id integer := space_id(space_name, at_server);
BEGIN
    RETURN QUERY
    SELECT (SELECT value FROM entries WHERE space = its_id AND key = wanted) FROM unnest(keys) wanted;
END $$;

CREATE FUNCTION read_keys(space_name bytea, at_server bigint, first_key bytea, end_key bytea, most bigint)
RETURNS SETOF bytea LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    its_id integer := space_id(space_name, at_server);
BEGIN
    RETURN QUERY
    SELECT key FROM entries WHERE space = its_id AND key >= first_key AND key < end_key
    ORDER BY key LIMIT most;
END $$;

CREATE FUNCTION read_entries(space_name bytea, at_server bigint, first_key bytea, end_key bytea, bytes_left bigint)
RETURNS TABLE (found_key bytea, found_value bytea) LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT AS $$
DECLARE
    its_id integer := space_id(space_name, at_server);
BEGIN
    FOR found_key, found_value IN
        SELECT key, value FROM entries WHERE space = its_id AND key >= first_key AND key < end_key
        ORDER BY key
    LOOP
        RETURN NEXT;
        bytes_left := bytes_left - octet_length(found_value);
        EXIT WHEN bytes_left <= 0;
    END LOOP;
END $$;

-- A plan is kept from when the table was nearly empty, so it must be one that suits any size.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['commit_batch', 'read_values', 'read_keys', 'read_entries'] LOOP
        EXECUTE format(
            'ALTER FUNCTION %I SET plan_cache_mode = force_generic_plan SET enable_seqscan = off '
            'SET enable_bitmapscan = off SET enable_sort = off SET jit = off', name);
    END LOOP;
END $$;

-- The roster. Epochs alone keep the data safe, so its changes need not wait for a disk or a standby.

CREATE FUNCTION change_roster() RETURNS void LANGUAGE sql AS $$
    SELECT set_config('synchronous_commit', 'off', true);
    UPDATE deployment SET revision = revision + 1;
$$;

-- A time in the future shows that the database's clock was set back.
CREATE FUNCTION is_silent(heard_at timestamptz, lease_micros bigint) RETURNS boolean LANGUAGE sql
AS $$ SELECT abs(micros(clock_timestamp()) - micros(heard_at)) > lease_micros $$;

-- Synchronous, so that a node on a primary which has been replaced knows itself to be out of touch.
CREATE FUNCTION beat(
    node bigint, its_address text, its_key text, its_certificate bytea, its_release text,
    has_seen bigint, watched_space bytea, watched_key bytea
) RETURNS TABLE (
    id bigint, address text, key text, certificate bytea, release text,
    catalog_revision bigint, silent_micros bigint, revision bigint, server_start bigint, watched bytea
) LANGUAGE plpgsql SET search_path FROM CURRENT SET lock_timeout = '1s' AS $$
#variable_conflict use_column
DECLARE
    watched_value bytea;
BEGIN
    PERFORM commit_synchronously();
    IF (SELECT is_restoring FROM deployment) THEN
        RAISE 'a restore into it has not finished';
    END IF;
    INSERT INTO nodes
    VALUES (node, its_address, its_key, its_certificate, its_release, has_seen, clock_timestamp())
    ON CONFLICT (id) DO UPDATE SET
        certificate = excluded.certificate, catalog_revision = excluded.catalog_revision,
        heard_at = excluded.heard_at;
    watched_value := read_values(watched_space, NULL, ARRAY[watched_key]);
    RETURN QUERY
    SELECT id, address, key, certificate, release, catalog_revision,
        abs(micros(clock_timestamp()) - micros(heard_at)), revision,
        micros(pg_postmaster_start_time()), watched_value
    FROM nodes, deployment ORDER BY address, id;
END $$;

-- Their namespaces are left without an owner.
CREATE FUNCTION remove_nodes(node bigint, at_address text, lease_micros bigint) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET lock_timeout = '1s' AS $$
BEGIN
    PERFORM change_roster();
    DELETE FROM nodes WHERE id = node OR address = at_address OR is_silent(heard_at, lease_micros);
END $$;

-- A plan holds only for the roster that it was made from.
CREATE FUNCTION assign(at_revision bigint, names bytea[], owners bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET lock_timeout = '1s' AS $$
BEGIN
    IF EXISTS (SELECT FROM deployment WHERE revision = at_revision FOR UPDATE) THEN
        PERFORM change_roster();
        INSERT INTO spaces (name)
        SELECT unnest(names) EXCEPT SELECT name FROM spaces ON CONFLICT DO NOTHING;
        UPDATE spaces SET owner = nodes.id, must_move = false
        FROM unnest(names, owners) AS plan (name, owner) JOIN nodes ON nodes.id = plan.owner
        WHERE spaces.name = plan.name AND spaces.owner IS NULL;
    END IF;
END $$;

CREATE FUNCTION ask_to_move(names bytea[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET lock_timeout = '1s' AS $$
BEGIN
    PERFORM change_roster();
    UPDATE spaces SET must_move = true WHERE name = ANY (names) AND owner IS NOT NULL;
END $$;

-- A namespace that has been erased leaves no row.
CREATE FUNCTION give_up(node bigint, names bytea[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET lock_timeout = '1s' AS $$
BEGIN
    PERFORM change_roster();
    DELETE FROM spaces
    WHERE name = ANY (names) AND owner = node
        AND (SELECT key FROM entries WHERE space = spaces.id ORDER BY key LIMIT 1) IS NULL;
    UPDATE spaces SET owner = NULL, must_move = false WHERE name = ANY (names) AND owner = node;
END $$;

-- Returns the lowest fence that the owner may give. Fences rise more slowly than the clock, so it is
-- above even those that the database has lost.
CREATE FUNCTION begin_tenure(space_name bytea, at_epoch bigint, found_events bigint, last_fence bigint)
RETURNS bigint LANGUAGE plpgsql SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
    locked integer := lock_space(space_name, at_epoch);
    lowest bigint;
BEGIN
    IF locked IS NULL THEN
        RETURN NULL;
    END IF;
    INSERT INTO tenures VALUES (locked, at_epoch, found_events);
    DELETE FROM tenures WHERE space = locked AND epoch <= (
        SELECT epoch FROM tenures WHERE space = locked ORDER BY epoch DESC OFFSET 20 LIMIT 1);
    UPDATE spaces SET fence_lead = greatest(fence_lead, last_fence + 1 - epoch) WHERE id = locked
    RETURNING epoch + fence_lead INTO lowest;
    RETURN lowest;
END $$;

CREATE FUNCTION note_loss(by_node text, what text) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET lock_timeout = '1s' AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    INSERT INTO losses (node, description) VALUES (by_node, what);
    DELETE FROM losses WHERE id <= (SELECT id FROM losses ORDER BY id DESC OFFSET 1000 LIMIT 1);
END $$;

-- Restoring

CREATE FUNCTION set_restoring(is_beginning boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
BEGIN
    PERFORM commit_synchronously();
    UPDATE deployment SET is_restoring = is_beginning
    WHERE NOT is_beginning
        OR NOT (is_restoring OR EXISTS (SELECT FROM entries) OR EXISTS (SELECT FROM nodes));
    RETURN FOUND;
END $$;
