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
INSERT INTO public.credentials VALUES ('a8e00af3-8142-45b4-be67-679adb80dc82', '', '2041e701-bffe-4776-a7d3-a001c5c671e8', 1, 'CREDENTIAL_KIND_STATIC', 'destination:b347032acc9aae01ad501f7abd079c3e8dc7257c98c8535b28cfc4576fd5af65', 'v1.e6f17dd4bf0d.NbU9dxXMBWQl2xrmJRvSy3qNGQqkIvvVmkTnVTQNNCGiiOjvA2ZCd9USO6qL/b+cMzqQt0+OjWskTOvPZsWHPao2', 'admin', '2026-12-29 16:33:50.45948+00', '{NOTES_TOKEN}', '', NULL, NULL, NULL, NULL, false, '', '', 0, NULL, NULL);
INSERT INTO public.event_counter VALUES (true, 5);
INSERT INTO public.events VALUES (1, 'f7eba5d4-3b92-43ef-b042-f151a965d620', '2026-12-29 16:33:50.451313+00', 'server.created', 'admin', 'b98c9b93bcac', 'a8e00af3-8142-45b4-be67-679adb80dc82', 'notes', NULL, NULL, NULL, NULL, '', 0);
INSERT INTO public.events VALUES (2, '8bbc58e6-af90-4b55-9842-42a0717265a4', '2026-12-29 16:33:50.461914+00', 'credential.set', 'admin', 'b98c9b93bcac', 'a8e00af3-8142-45b4-be67-679adb80dc82', 'notes', NULL, NULL, NULL, NULL, '', 0);
INSERT INTO public.events VALUES (3, 'f48ab67a-e43d-4489-b302-0f7d6f6e15d1', '2026-12-29 16:33:50.473436+00', 'tools.changed', 'admin', 'b98c9b93bcac', 'a8e00af3-8142-45b4-be67-679adb80dc82', 'notes', '{add,delete_all,drop,odd,read}', NULL, NULL, NULL, '', 0);
INSERT INTO public.events VALUES (4, '52c92ad3-8c70-4cc7-93e0-01fddeb90bd2', '2026-12-29 16:33:50.475241+00', 'server.created', 'admin', 'b98c9b93bcac', 'ba6d03bc-6814-4ce7-81de-a61646241c2c', 'hooks', NULL, NULL, NULL, NULL, '', 0);
INSERT INTO public.events VALUES (5, 'dbf59dc6-ba87-4506-b58d-c6d9fff68131', '2026-12-29 16:33:50.479941+00', 'tools.changed', 'admin', 'b98c9b93bcac', 'ba6d03bc-6814-4ce7-81de-a61646241c2c', 'hooks', '{send}', NULL, NULL, NULL, '', 0);
INSERT INTO public.servers VALUES ('a8e00af3-8142-45b4-be67-679adb80dc82', 'notes', 1, '2026-12-29 16:33:50.449623+00', '2026-12-29 16:33:50.449623+00', '', '', '{}', '', '{"stdio": {"args": ["--database", "postgres://notes:canary-password@db.example/notes"], "command": "notes-mcp"}}', false, false, false, 2, NULL, true, NULL, 'f7fac33beb22c2990b443e60eeb8a629', 5, '{}', '2025-11-25', false, '2026-12-29 16:33:50.47146+00', NULL, 2, 2, 2, 2, '2026-12-29 16:33:50.47146+00', '', '', 0, NULL, NULL, NULL, NULL, NULL, 'admin', 'b98c9b93bcac');
INSERT INTO public.servers VALUES ('ba6d03bc-6814-4ce7-81de-a61646241c2c', 'hooks', 1, '2026-12-29 16:33:50.4748+00', '2026-12-29 16:33:50.4748+00', '', '', '{}', '', '{"http": {"url": "http://127.0.0.1:40895/mcp/canary-path", "transport": "TRANSPORT_UNSPECIFIED"}}', false, false, false, 1, NULL, true, NULL, 'e41f1607e7325ff112b9721ef716c9d5', 1, '{}', '2025-11-25', false, '2026-12-29 16:33:50.478618+00', NULL, 1, 1, 1, 1, '2026-12-29 16:33:50.478618+00', '', '', 0, NULL, NULL, NULL, NULL, NULL, 'admin', 'b98c9b93bcac');
INSERT INTO public.toolcrib_catalog_migrations VALUES (1, 0, true, '2026-12-29 16:33:50.304505');
INSERT INTO public.toolcrib_catalog_migrations VALUES (2, 1, true, '2026-12-29 16:33:50.30832');
INSERT INTO public.toolcrib_catalog_migrations VALUES (3, 2, true, '2026-12-29 16:33:50.317391');
INSERT INTO public.toolcrib_catalog_migrations VALUES (4, 3, true, '2026-12-29 16:33:50.323801');
INSERT INTO public.tools VALUES ('a8e00af3-8142-45b4-be67-679adb80dc82', 'add', 'v1:541340b9b62d789887e63e796424d96f09008b2766e24f77279419531ba969c1', 'EFFECT_WRITE', '', '{"type":"object"}', '{"name":"add","inputSchema":{"type":"object"},"annotations":{"destructiveHint":false}}', false);
INSERT INTO public.tools VALUES ('a8e00af3-8142-45b4-be67-679adb80dc82', 'delete_all', 'v1:a9da6eb4dd57afd685b6dfb29a8782e5510161f699133a949b4a894724943b89', 'EFFECT_WRITE', '', '{"type":"object"}', '{"name":"delete_all","inputSchema":{"type":"object"}}', false);
INSERT INTO public.tools VALUES ('a8e00af3-8142-45b4-be67-679adb80dc82', 'drop', 'v1:0a081e2844c1ff87a1ae9dfa7400cb61ad2facf0c8669420887255bc6b243e59', 'EFFECT_WRITE', '', '{"type":"object"}', '{"name":"drop","inputSchema":{"type":"object"}}', false);
INSERT INTO public.tools VALUES ('a8e00af3-8142-45b4-be67-679adb80dc82', 'odd', 'v1:191ae75f1d56bce31c3d05c75c848b87971b0213a42aad2446b2c512505a8ddb', 'EFFECT_WRITE', 'a�b', '{"type":"object"}', '{"name":"odd","description":"a\u0000b","inputSchema":{"type":"object"}}', false);
INSERT INTO public.tools VALUES ('a8e00af3-8142-45b4-be67-679adb80dc82', 'read', 'v1:1a994aae5b9e163a4fe23a1861ac84582186fa596c64009c021ace3564c6bac8', 'EFFECT_READ', 'a�b', '{"type":"object"}', '{"name":"read","description":"a\u0000b","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}', false);
INSERT INTO public.tools VALUES ('ba6d03bc-6814-4ce7-81de-a61646241c2c', 'send', 'v1:fc3c0b0ce244ffb41a06d0ceab7d00c4d915976752842bc2b4ac16c5df914882', 'EFFECT_WRITE', '', '{"type":"object"}', '{"name":"send","inputSchema":{"type":"object"}}', false);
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
