SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.applied (
    source text NOT NULL,
    server_id text NOT NULL COLLATE pg_catalog."C",
    etag text NOT NULL
);
CREATE TABLE public.authorizations (
    state_hash bytea NOT NULL,
    server_uid uuid NOT NULL,
    user_id text NOT NULL COLLATE pg_catalog."C",
    binding text NOT NULL,
    secret text NOT NULL,
    principal text NOT NULL,
    token_id text NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    claimed boolean DEFAULT false NOT NULL
);
CREATE TABLE public.credentials (
    server_uid uuid NOT NULL,
    user_id text NOT NULL COLLATE pg_catalog."C",
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    revision bigint DEFAULT 1 NOT NULL,
    kind text NOT NULL,
    binding text NOT NULL,
    secret text NOT NULL,
    created_by text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    names text[],
    issuer text NOT NULL,
    scopes text[],
    wanted_scopes text[],
    expires_at timestamp with time zone,
    renew_at timestamp with time zone,
    rejected boolean DEFAULT false NOT NULL,
    failure text DEFAULT ''::text NOT NULL,
    failure_message text DEFAULT ''::text NOT NULL,
    failure_streak integer DEFAULT 0 NOT NULL,
    retry_at timestamp with time zone,
    lease_expires_at timestamp with time zone
);
CREATE VIEW public.credential_states AS
 SELECT credentials.server_uid,
    credentials.user_id,
    credentials.id,
    credentials.revision,
    credentials.kind,
    credentials.binding,
    credentials.secret,
    credentials.created_by,
    credentials.created_at,
    credentials.names,
    credentials.issuer,
    credentials.scopes,
    credentials.wanted_scopes,
    credentials.expires_at,
    credentials.renew_at,
    credentials.rejected,
    credentials.failure,
    credentials.failure_message,
    credentials.failure_streak,
    credentials.retry_at,
    credentials.lease_expires_at,
    COALESCE((credentials.expires_at <= now()), false) AS expired,
    COALESCE((credentials.renew_at <= now()), false) AS due,
    COALESCE((credentials.retry_at > now()), false) AS backing_off,
    COALESCE((credentials.lease_expires_at > now()), false) AS leased
   FROM public.credentials;
CREATE TABLE public.event_counter (
    singleton boolean DEFAULT true NOT NULL,
    last_number bigint NOT NULL,
    CONSTRAINT event_counter_singleton CHECK (singleton)
);
CREATE TABLE public.events (
    number bigint NOT NULL,
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    "time" timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    type text NOT NULL,
    principal text NOT NULL,
    token_id text NOT NULL,
    server_uid uuid NOT NULL,
    server_id text NOT NULL,
    added text[],
    removed text[],
    changed text[],
    fields text[],
    user_id text NOT NULL,
    credential_count integer NOT NULL
);
CREATE TABLE public.oauth_clients (
    server_uid uuid NOT NULL,
    issuer text NOT NULL,
    client_id text NOT NULL,
    redirect_url text NOT NULL,
    secret text NOT NULL,
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    expires_at timestamp with time zone
);
CREATE TABLE public.servers (
    uid uuid NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    revision bigint DEFAULT 1 NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    display_name text NOT NULL,
    description text NOT NULL,
    labels jsonb NOT NULL,
    managed_by text DEFAULT ''::text NOT NULL,
    endpoint jsonb NOT NULL,
    disabled boolean NOT NULL,
    shared_session boolean NOT NULL,
    per_user boolean NOT NULL,
    settings_version bigint DEFAULT 1 NOT NULL,
    freshness_ttl interval,
    disable_ttl boolean NOT NULL,
    call_timeout interval,
    list_version text DEFAULT ''::text NOT NULL,
    tool_count integer DEFAULT 0 NOT NULL,
    warnings text[] DEFAULT '{}'::text[] NOT NULL,
    protocol_version text DEFAULT ''::text NOT NULL,
    legacy_sse boolean DEFAULT false NOT NULL,
    last_success_at timestamp with time zone,
    expires_at timestamp with time zone,
    marks bigint DEFAULT 1 NOT NULL,
    listed_marks bigint DEFAULT 0 NOT NULL,
    attempted_marks bigint DEFAULT 0 NOT NULL,
    attempts bigint DEFAULT 0 NOT NULL,
    last_attempt_at timestamp with time zone,
    failure text DEFAULT ''::text NOT NULL,
    failure_message text DEFAULT ''::text NOT NULL,
    failure_streak integer DEFAULT 0 NOT NULL,
    retry_at timestamp with time zone,
    due_at timestamp with time zone,
    lease_token uuid,
    lease_expires_at timestamp with time zone,
    requested_marks bigint,
    requested_by text DEFAULT ''::text NOT NULL,
    requested_token_id text DEFAULT ''::text NOT NULL
);
CREATE VIEW public.server_states AS
 SELECT servers.uid,
    servers.id,
    servers.revision,
    servers.created_at,
    servers.updated_at,
    servers.display_name,
    servers.description,
    servers.labels,
    servers.managed_by,
    servers.endpoint,
    servers.disabled,
    servers.shared_session,
    servers.per_user,
    servers.settings_version,
    servers.freshness_ttl,
    servers.disable_ttl,
    servers.call_timeout,
    servers.list_version,
    servers.tool_count,
    servers.warnings,
    servers.protocol_version,
    servers.legacy_sse,
    servers.last_success_at,
    servers.expires_at,
    servers.marks,
    servers.listed_marks,
    servers.attempted_marks,
    servers.attempts,
    servers.last_attempt_at,
    servers.failure,
    servers.failure_message,
    servers.failure_streak,
    servers.retry_at,
    servers.due_at,
    servers.lease_token,
    servers.lease_expires_at,
    servers.requested_marks,
    servers.requested_by,
    servers.requested_token_id,
    (servers.marks > servers.listed_marks) AS marked,
    COALESCE((servers.expires_at <= now()), false) AS expired,
    COALESCE((servers.retry_at > now()), false) AS backing_off,
    COALESCE((servers.lease_expires_at > now()), false) AS leased
   FROM public.servers;
CREATE TABLE public.sources (
    name text NOT NULL,
    generation bigint DEFAULT 0 NOT NULL,
    digest text DEFAULT ''::text NOT NULL
);
CREATE TABLE public.toolcrib_catalog_migrations (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);
ALTER TABLE public.toolcrib_catalog_migrations ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.toolcrib_catalog_migrations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.tools (
    server_uid uuid NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL,
    effect text NOT NULL,
    description text NOT NULL,
    input_schema text NOT NULL,
    definition text NOT NULL,
    header_params boolean NOT NULL
);
INSERT INTO public.applied VALUES ('recorded', 'files', '3c1486c6-1');
INSERT INTO public.credentials VALUES ('3c1486c6-3ec3-422d-b69a-724a3ad77819', 'ann', '9393b598-f7d6-4d25-822a-a4c6ded65680', 1, 'CREDENTIAL_KIND_STATIC', 'destination:4f22c93bce8ea0c2c22f7f77a1cdc7caf0f692e19fcd889a42b287f249e250d0', 'v1.1dd2b471527c.ag7Lu3VlQ6srwCLil0flzPzRpI/8XT1moRR/UTenlOU2O17YFji2qw3UxntZ1twGr4mVMOKx12vHPz1+jAjMwZcOf2JlwLo', 'admin', '2026-12-25 11:13:27.149505+00', '{authorization}', '', NULL, NULL, NULL, NULL, false, '', '', 0, NULL, NULL);
INSERT INTO public.event_counter VALUES (true, 3);
INSERT INTO public.events VALUES (1, '752c4ad6-6dd8-4484-b7af-8fb3658d7625', '2026-12-25 11:13:27.123498+00', 'server.created', 'admin', 'b98c9b93bcac', '3c1486c6-3ec3-422d-b69a-724a3ad77819', 'files', NULL, NULL, NULL, NULL, '', 0);
INSERT INTO public.events VALUES (2, '295cc3a8-433b-4949-8eae-9e355ec668c2', '2026-12-25 11:13:27.13472+00', 'tools.changed', 'system:catalog', '', '3c1486c6-3ec3-422d-b69a-724a3ad77819', 'files', '{new,purge,read/all}', NULL, NULL, NULL, '', 0);
INSERT INTO public.events VALUES (3, 'a0c8abda-cc36-4b6f-9519-ed18ef61ba0b', '2026-12-25 11:13:27.153814+00', 'credential.set', 'admin', 'b98c9b93bcac', '3c1486c6-3ec3-422d-b69a-724a3ad77819', 'files', NULL, NULL, NULL, NULL, 'ann', 0);
INSERT INTO public.servers VALUES ('3c1486c6-3ec3-422d-b69a-724a3ad77819', 'files', 1, '2026-12-25 11:13:27.121401+00', '2026-12-25 11:13:27.121401+00', '', '', '{}', 'recorded', '{"http": {"url": "http://127.0.0.1:46839/mcp", "oauth": {"client_id": "c"}, "query": ["key"], "headers": ["X-Key"], "transport": "TRANSPORT_UNSPECIFIED"}, "secrets": {"query:key=": "v1.1dd2b471527c.yRFyue7fLahuGIU40WEQiTt3T27r4007jRNUhHLv291K", "header:x-key": "v1.1dd2b471527c.ix78jskgKK2g3/g1uJP0tr5k4CXMjhF7PF4kMpjDlk44Rw", "oauth:client_secret": "v1.1dd2b471527c.TECT2kmd73M2w4XXt/tk17hpknVvEFVM6F8KFPxijJrcKg"}}', false, false, true, 1, NULL, true, NULL, '441507f1342e7cf64ca74c713cf98956', 3, '{}', '2025-11-25', false, '2026-12-25 11:13:27.131672+00', NULL, 1, 1, 1, 1, '2026-12-25 11:13:27.131672+00', '', '', 0, NULL, NULL, NULL, NULL, NULL, '', '');
INSERT INTO public.sources VALUES ('recorded', 3, '9a4a0e5f2ad9f9046ac874779feeccd4');
INSERT INTO public.toolcrib_catalog_migrations VALUES (1, 0, true, '2026-12-25 11:13:26.894029');
INSERT INTO public.toolcrib_catalog_migrations VALUES (2, 1, true, '2026-12-25 11:13:26.899774');
INSERT INTO public.toolcrib_catalog_migrations VALUES (3, 2, true, '2026-12-25 11:13:26.910465');
INSERT INTO public.toolcrib_catalog_migrations VALUES (4, 3, true, '2026-12-25 11:13:26.917209');
INSERT INTO public.tools VALUES ('3c1486c6-3ec3-422d-b69a-724a3ad77819', 'new', 'v1:8c0e2fdb277883de57f3a6702d59643f987755d7222fee1edf9604464930635a', 'EFFECT_WRITE', '', '{"type":"object"}', '{"name":"new","inputSchema":{"type":"object"}}', false);
INSERT INTO public.tools VALUES ('3c1486c6-3ec3-422d-b69a-724a3ad77819', 'purge', 'v1:e8f7dfc9925471839f44af16cc0f9c78342f808e23c19e622887b2834c80a442', 'EFFECT_WRITE', '', '{"type":"object"}', '{"name":"purge","inputSchema":{"type":"object"}}', false);
INSERT INTO public.tools VALUES ('3c1486c6-3ec3-422d-b69a-724a3ad77819', 'read/all', 'v1:d19db836d681a29a3ca2194fe4edf109a6aeb7b3d14bf48de11fad6dd7974005', 'EFFECT_WRITE', '', '{"type":"object"}', '{"name":"read/all","inputSchema":{"type":"object"}}', false);
SELECT pg_catalog.setval('public.toolcrib_catalog_migrations_id_seq', 4, true);
ALTER TABLE ONLY public.applied
    ADD CONSTRAINT applied_pkey PRIMARY KEY (source, server_id);
ALTER TABLE ONLY public.authorizations
    ADD CONSTRAINT authorizations_pkey PRIMARY KEY (state_hash);
ALTER TABLE ONLY public.credentials
    ADD CONSTRAINT credentials_id_unique UNIQUE (id);
ALTER TABLE ONLY public.credentials
    ADD CONSTRAINT credentials_pkey PRIMARY KEY (server_uid, user_id);
ALTER TABLE ONLY public.event_counter
    ADD CONSTRAINT event_counter_pkey PRIMARY KEY (singleton);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.oauth_clients
    ADD CONSTRAINT oauth_clients_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.servers
    ADD CONSTRAINT servers_id_unique UNIQUE (id);
ALTER TABLE ONLY public.servers
    ADD CONSTRAINT servers_pkey PRIMARY KEY (uid);
ALTER TABLE ONLY public.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.toolcrib_catalog_migrations
    ADD CONSTRAINT toolcrib_catalog_migrations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tools
    ADD CONSTRAINT tools_pkey PRIMARY KEY (server_uid, name);
CREATE INDEX authorizations_by_owner ON public.authorizations USING btree (server_uid, user_id);
CREATE INDEX events_by_server ON public.events USING btree (server_uid, number);
CREATE INDEX oauth_clients_by_server ON public.oauth_clients USING btree (server_uid);
CREATE INDEX servers_due ON public.servers USING btree (due_at) WHERE (NOT disabled);
ALTER TABLE ONLY public.applied
    ADD CONSTRAINT applied_source FOREIGN KEY (source) REFERENCES public.sources(name);
ALTER TABLE ONLY public.authorizations
    ADD CONSTRAINT authorizations_server FOREIGN KEY (server_uid) REFERENCES public.servers(uid) ON DELETE CASCADE;
ALTER TABLE ONLY public.credentials
    ADD CONSTRAINT credentials_server FOREIGN KEY (server_uid) REFERENCES public.servers(uid) ON DELETE CASCADE;
ALTER TABLE ONLY public.oauth_clients
    ADD CONSTRAINT oauth_clients_server FOREIGN KEY (server_uid) REFERENCES public.servers(uid) ON DELETE CASCADE;
ALTER TABLE ONLY public.tools
    ADD CONSTRAINT tools_server FOREIGN KEY (server_uid) REFERENCES public.servers(uid) ON DELETE CASCADE;
