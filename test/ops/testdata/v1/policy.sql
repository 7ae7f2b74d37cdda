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
CREATE FUNCTION public.audit_is_append_only() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF TG_OP = 'DELETE' AND current_setting('toolcrib.retention', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE EXCEPTION 'the audit trail is append-only';
END
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.applied (
    source text NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    stamp text NOT NULL
);
CREATE TABLE public.approvals (
    server_uid uuid NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL,
    definition text NOT NULL,
    approved_by text NOT NULL,
    approved_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.audit (
    id bigint NOT NULL,
    "time" timestamp with time zone NOT NULL,
    type text NOT NULL COLLATE pg_catalog."C",
    principal text NOT NULL COLLATE pg_catalog."C",
    token_id text NOT NULL COLLATE pg_catalog."C",
    user_id text NOT NULL COLLATE pg_catalog."C",
    bot_id text NOT NULL COLLATE pg_catalog."C",
    server_id text NOT NULL COLLATE pg_catalog."C",
    call_id text NOT NULL COLLATE pg_catalog."C",
    details json NOT NULL
);
ALTER TABLE public.audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.blocks (
    server_uid uuid NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    managed_by text NOT NULL
);
CREATE TABLE public.bot_tokens (
    id text NOT NULL COLLATE pg_catalog."C",
    bot_uid uuid NOT NULL,
    hash text NOT NULL,
    created_by text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    revoked_at timestamp with time zone
);
CREATE TABLE public.call_requests (
    key bytea NOT NULL,
    call_id text NOT NULL COLLATE pg_catalog."C",
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.catalog_cursor (
    singleton boolean DEFAULT true NOT NULL,
    "position" text NOT NULL,
    CONSTRAINT catalog_cursor_singleton CHECK (singleton)
);
CREATE TABLE public.catalog_events_seen (
    id uuid NOT NULL
);
CREATE TABLE public.grants (
    id bigint NOT NULL,
    holder_uid uuid NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    ref text NOT NULL COLLATE pg_catalog."C",
    server_uid uuid,
    target_uid uuid,
    condition text NOT NULL,
    expires_at timestamp with time zone,
    granted_by text NOT NULL,
    managed_by text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT grants_kind CHECK ((kind = ANY (ARRAY['mcp'::text, 'skill'::text, 'bot'::text, 'profile'::text]))),
    CONSTRAINT grants_name_a_server CHECK (((kind = 'mcp'::text) = (server_uid IS NOT NULL))),
    CONSTRAINT grants_name_a_target CHECK (((kind = ANY (ARRAY['bot'::text, 'profile'::text])) = (target_uid IS NOT NULL)))
);
ALTER TABLE public.grants ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.grants_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE VIEW public.held_grants AS
 SELECT g.holder_uid,
    g.kind,
    g.ref,
    g.server_uid,
    g.condition,
    g.expires_at,
    g.granted_by,
    g.managed_by,
    g.created_at,
    ''::text AS profile_id,
    ''::text AS profile_condition,
    COALESCE((g.expires_at <= now()), false) AS expired
   FROM public.grants g
UNION ALL
 SELECT p.holder_uid,
    g.kind,
    g.ref,
    g.server_uid,
    g.condition,
    g.expires_at,
    g.granted_by,
    g.managed_by,
    g.created_at,
    (p.ref COLLATE "default") AS profile_id,
    p.condition AS profile_condition,
    COALESCE((LEAST(g.expires_at, p.expires_at) <= now()), false) AS expired
   FROM (public.grants p
     JOIN public.grants g ON ((g.holder_uid = p.target_uid)))
  WHERE (p.kind = 'profile'::text);
CREATE TABLE public.holders (
    uid uuid DEFAULT gen_random_uuid() NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    description text NOT NULL,
    labels jsonb NOT NULL,
    disabled boolean NOT NULL,
    managed_by text NOT NULL,
    disabled_by text NOT NULL,
    revision bigint DEFAULT 1 NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    generation bigint DEFAULT 0 NOT NULL,
    CONSTRAINT holders_kind CHECK ((kind = ANY (ARRAY['bot'::text, 'profile'::text])))
);
CREATE VIEW public.named_grants AS
 SELECT g.id,
    g.holder_uid,
    g.kind,
    g.ref,
    g.server_uid,
    g.target_uid,
    g.condition,
    g.expires_at,
    g.granted_by,
    g.managed_by,
    g.created_at,
    h.kind AS holder_kind,
    h.id AS holder_id,
    COALESCE((g.expires_at <= now()), false) AS expired
   FROM (public.grants g
     JOIN public.holders h ON ((h.uid = g.holder_uid)));
CREATE TABLE public.servers (
    uid uuid NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    review boolean NOT NULL,
    trust_set_by text,
    quarantined boolean NOT NULL,
    quarantine_reason text NOT NULL,
    removed boolean DEFAULT false NOT NULL,
    generation bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.sources (
    name text NOT NULL,
    generation bigint DEFAULT 0 NOT NULL,
    digest text DEFAULT ''::text NOT NULL,
    issued bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.toolcrib_policy_migrations (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);
ALTER TABLE public.toolcrib_policy_migrations ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.toolcrib_policy_migrations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO public.applied VALUES ('recorded', 'block', 'files/purge', '44b8f3a7-2dde-4cad-96c7-3baa46917900');
INSERT INTO public.applied VALUES ('recorded', 'profile', 'all', 'fda8cd6a-1');
INSERT INTO public.applied VALUES ('recorded', 'bot', 'helper', 'e1448685-1');
INSERT INTO public.applied VALUES ('recorded', 'grant', 'profile all: files/*', 'ae13ac67b254990f5370d8b5');
INSERT INTO public.applied VALUES ('recorded', 'grant', 'bot helper: profile:all', '00ea2a8a13d24142a1ca0617');
INSERT INTO public.applied VALUES ('recorded', 'grant', 'bot helper: skill:triage', '00ea2a8a13d24142a1ca0617');
INSERT INTO public.approvals VALUES ('44b8f3a7-2dde-4cad-96c7-3baa46917900', 'read/all', 'v1:d19db836d681a29a3ca2194fe4edf109a6aeb7b3d14bf48de11fad6dd7974005', '{"name":"read/all","inputSchema":{"type":"object"}}', 'admin', '2026-12-25 09:35:30.42547+00');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (9, '2026-12-25 09:35:30.213086+00', 'trust.changed', 'admin', 'b98c9b93bcac', '', '', 'files', '', '{"server_uid":"44b8f3a7-2dde-4cad-96c7-3baa46917900", "message":"TRUST_REVIEW"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (10, '2026-12-25 09:35:30.213293+00', 'tool.blocked', 'admin', 'b98c9b93bcac', '', '', 'files', '', '{"server_uid":"44b8f3a7-2dde-4cad-96c7-3baa46917900", "ref":"files/purge", "reason":"config recorded"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (11, '2026-12-25 09:35:30.278641+00', 'profile.created', 'admin', 'b98c9b93bcac', '', '', '', '', '{"profile_id":"all"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (12, '2026-12-25 09:35:30.282466+00', 'bot.created', 'admin', 'b98c9b93bcac', '', 'helper', '', '', '{"message":"labels: [\"team\":\"x\"]"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (13, '2026-12-25 09:35:30.290384+00', 'grant.created', 'admin', 'b98c9b93bcac', '', '', 'files', '', '{"profile_id":"all", "server_uid":"44b8f3a7-2dde-4cad-96c7-3baa46917900", "kind":"GRANT_KIND_MCP", "ref":"files/*", "condition":"bot.labels.team == ''x''", "expire_time":"2999-01-01T00:00:00Z"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (14, '2026-12-25 09:35:30.290461+00', 'grant.created', 'admin', 'b98c9b93bcac', '', 'helper', '', '', '{"kind":"GRANT_KIND_PROFILE", "ref":"all"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (15, '2026-12-25 09:35:30.290471+00', 'grant.created', 'admin', 'b98c9b93bcac', '', 'helper', '', '', '{"kind":"GRANT_KIND_SKILL", "ref":"triage"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (16, '2026-12-25 09:35:30.299867+00', 'config.applied', 'admin', 'b98c9b93bcac', '', '', '', '', '{"ref":"recorded", "message":"generation 3, prune: true, force: false, adopt: false"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (17, '2026-12-25 09:35:30.221452+00', 'server.created', 'admin', 'b98c9b93bcac', '', '', 'files', '', '{"server_uid":"44b8f3a7-2dde-4cad-96c7-3baa46917900"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (18, '2026-12-25 09:35:30.266906+00', 'tools.changed', 'system:catalog', '', '', '', 'files', '', '{"server_uid":"44b8f3a7-2dde-4cad-96c7-3baa46917900", "added":["new", "purge", "read/all"]}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (19, '2026-12-25 09:35:30.362206+00', 'credential.set', 'admin', 'b98c9b93bcac', 'ann', '', 'files', '', '{"server_uid":"44b8f3a7-2dde-4cad-96c7-3baa46917900"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (20, '2026-12-25 09:35:30.426552+00', 'tool.approved', 'admin', 'b98c9b93bcac', '', '', 'files', '', '{"server_uid":"44b8f3a7-2dde-4cad-96c7-3baa46917900", "ref":"files/read/all", "tool_digest":"v1:d19db836d681a29a3ca2194fe4edf109a6aeb7b3d14bf48de11fad6dd7974005"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (21, '2026-12-25 09:35:30.437817+00', 'call.started', 'admin', 'b98c9b93bcac', 'ann', 'helper', 'files', '01a2ac8e-347c-709f-a440-396ff6c47a01', '{"server_uid":"44b8f3a7-2dde-4cad-96c7-3baa46917900", "ref":"files/read/all", "request_id":"once", "tool_digest":"v1:d19db836d681a29a3ca2194fe4edf109a6aeb7b3d14bf48de11fad6dd7974005", "arguments_digest":"sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a", "arguments_size":2}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (22, '2026-12-25 09:35:30.490727+00', 'token.created', 'admin', 'b98c9b93bcac', '', 'helper', '', '', '{"ref":"guzyor4ador33jod", "expire_time":"2999-01-01T00:00:00Z"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (23, '2026-12-25 09:35:30.491568+00', 'call.finished', 'admin', 'b98c9b93bcac', 'ann', 'helper', 'files', '01a2ac8e-347c-709f-a440-396ff6c47a01', '{"server_uid":"44b8f3a7-2dde-4cad-96c7-3baa46917900", "ref":"files/read/all", "request_id":"once", "outcome":"ok", "tool_digest":"v1:d19db836d681a29a3ca2194fe4edf109a6aeb7b3d14bf48de11fad6dd7974005", "result_digest":"sha256:90e1c6b21512c4c4592a1bd600535bf4d08c24d64915d0a8f36bc4ad5605f5bf", "result_size":41}');
INSERT INTO public.blocks VALUES ('44b8f3a7-2dde-4cad-96c7-3baa46917900', 'purge', 'recorded');
INSERT INTO public.bot_tokens VALUES ('guzyor4ador33jod', 'e1448685-29af-4596-a601-e1f6d2b3a2d9', '70a59e34d2382d2607697a47dd8f13ba3b30d3eca644ac43fa66df51df258771', 'admin', '2026-12-25 09:35:30.473454+00', '2999-01-01 00:00:00+00', NULL);
INSERT INTO public.call_requests VALUES ('\x589a1bf4924f89c896a84dafcf1a93cd92304e5bdd4e977746112db2deb7c594', '01a2ac8e-347c-709f-a440-396ff6c47a01', '2026-12-25 09:35:30.43738+00');
INSERT INTO public.catalog_cursor VALUES (true, '3.33739a3a-b378-4775-abf1-166cd401dbba');
INSERT INTO public.catalog_events_seen VALUES ('908c6fdd-5766-498c-9a70-2458389786c1');
INSERT INTO public.catalog_events_seen VALUES ('51c3acec-87f8-4e7c-b94e-4d1cc7a13c35');
INSERT INTO public.catalog_events_seen VALUES ('33739a3a-b378-4775-abf1-166cd401dbba');
INSERT INTO public.grants OVERRIDING SYSTEM VALUE VALUES (4, 'fda8cd6a-9132-4ada-ae38-8d53159eb993', 'mcp', 'files/*', '44b8f3a7-2dde-4cad-96c7-3baa46917900', NULL, 'bot.labels.team == ''x''', '2999-01-01 00:00:00+00', 'admin', 'recorded', '2026-12-25 09:35:30.276667+00');
INSERT INTO public.grants OVERRIDING SYSTEM VALUE VALUES (5, 'e1448685-29af-4596-a601-e1f6d2b3a2d9', 'profile', 'all', NULL, 'fda8cd6a-9132-4ada-ae38-8d53159eb993', '', NULL, 'admin', 'recorded', '2026-12-25 09:35:30.276667+00');
INSERT INTO public.grants OVERRIDING SYSTEM VALUE VALUES (6, 'e1448685-29af-4596-a601-e1f6d2b3a2d9', 'skill', 'triage', NULL, NULL, '', NULL, 'admin', 'recorded', '2026-12-25 09:35:30.276667+00');
INSERT INTO public.holders VALUES ('fda8cd6a-9132-4ada-ae38-8d53159eb993', 'profile', 'all', '', '{}', false, 'recorded', 'recorded', 1, '2026-12-25 09:35:30.276667+00', 1);
INSERT INTO public.holders VALUES ('e1448685-29af-4596-a601-e1f6d2b3a2d9', 'bot', 'helper', '', '{"team": "x"}', false, 'recorded', 'recorded', 1, '2026-12-25 09:35:30.276667+00', 1);
INSERT INTO public.servers VALUES ('44b8f3a7-2dde-4cad-96c7-3baa46917900', 'files', true, 'recorded', false, '', false, 5);
INSERT INTO public.sources VALUES ('recorded', 3, '38825982b3edd8428a694ce205c6f08b', 0);
INSERT INTO public.toolcrib_policy_migrations VALUES (1, 0, true, '2026-12-25 09:35:29.849166');
INSERT INTO public.toolcrib_policy_migrations VALUES (2, 1, true, '2026-12-25 09:35:29.853796');
INSERT INTO public.toolcrib_policy_migrations VALUES (3, 2, true, '2026-12-25 09:35:29.888637');
SELECT pg_catalog.setval('public.audit_id_seq', 23, true);
SELECT pg_catalog.setval('public.grants_id_seq', 6, true);
SELECT pg_catalog.setval('public.toolcrib_policy_migrations_id_seq', 3, true);
ALTER TABLE ONLY public.applied
    ADD CONSTRAINT applied_pkey PRIMARY KEY (source, kind, name);
ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (server_uid, name);
ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY ("time", id);
ALTER TABLE ONLY public.blocks
    ADD CONSTRAINT blocks_pkey PRIMARY KEY (server_uid, name);
ALTER TABLE ONLY public.bot_tokens
    ADD CONSTRAINT bot_tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.call_requests
    ADD CONSTRAINT call_requests_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.catalog_cursor
    ADD CONSTRAINT catalog_cursor_pkey PRIMARY KEY (singleton);
ALTER TABLE ONLY public.catalog_events_seen
    ADD CONSTRAINT catalog_events_seen_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_unique UNIQUE NULLS NOT DISTINCT (holder_uid, kind, ref, server_uid);
ALTER TABLE ONLY public.holders
    ADD CONSTRAINT holders_id_unique UNIQUE (kind, id);
ALTER TABLE ONLY public.holders
    ADD CONSTRAINT holders_pkey PRIMARY KEY (uid);
ALTER TABLE ONLY public.servers
    ADD CONSTRAINT servers_pkey PRIMARY KEY (uid);
ALTER TABLE ONLY public.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.toolcrib_policy_migrations
    ADD CONSTRAINT toolcrib_policy_migrations_pkey PRIMARY KEY (id);
CREATE INDEX audit_by_bot ON public.audit USING btree (bot_id, "time") WHERE (bot_id <> ''::text);
CREATE INDEX audit_by_call ON public.audit USING btree (call_id) WHERE (call_id <> ''::text);
CREATE INDEX audit_by_principal ON public.audit USING btree (principal, "time");
CREATE INDEX audit_by_server ON public.audit USING btree (server_id, "time") WHERE (server_id <> ''::text);
CREATE INDEX audit_by_token ON public.audit USING btree (token_id, "time") WHERE (token_id <> ''::text);
CREATE INDEX audit_by_type ON public.audit USING btree (type, "time") WHERE (type <> ALL (ARRAY['call.started'::text, 'call.finished'::text]));
CREATE INDEX audit_by_user ON public.audit USING btree (user_id, "time") WHERE (user_id <> ''::text);
CREATE INDEX bot_tokens_by_bot ON public.bot_tokens USING btree (bot_uid);
CREATE INDEX call_requests_by_age ON public.call_requests USING btree (created_at);
CREATE INDEX grants_by_expiry ON public.grants USING btree (holder_uid, expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX grants_by_ref ON public.grants USING btree (ref);
CREATE INDEX grants_by_server ON public.grants USING btree (server_uid) WHERE (server_uid IS NOT NULL);
CREATE INDEX grants_by_source ON public.grants USING btree (managed_by) WHERE (managed_by <> ''::text);
CREATE INDEX grants_by_target ON public.grants USING btree (target_uid) WHERE (target_uid IS NOT NULL);
CREATE INDEX servers_by_id ON public.servers USING btree (id) WHERE (NOT removed);
CREATE TRIGGER audit_is_append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON public.audit FOR EACH STATEMENT EXECUTE FUNCTION public.audit_is_append_only();
ALTER TABLE ONLY public.applied
    ADD CONSTRAINT applied_source FOREIGN KEY (source) REFERENCES public.sources(name);
ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT approvals_server FOREIGN KEY (server_uid) REFERENCES public.servers(uid);
ALTER TABLE ONLY public.blocks
    ADD CONSTRAINT blocks_server FOREIGN KEY (server_uid) REFERENCES public.servers(uid);
ALTER TABLE ONLY public.bot_tokens
    ADD CONSTRAINT bot_tokens_bot FOREIGN KEY (bot_uid) REFERENCES public.holders(uid) ON DELETE CASCADE;
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_holder FOREIGN KEY (holder_uid) REFERENCES public.holders(uid);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_server FOREIGN KEY (server_uid) REFERENCES public.servers(uid);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_target FOREIGN KEY (target_uid) REFERENCES public.holders(uid);
