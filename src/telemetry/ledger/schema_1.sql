-- Whose usage, and of what. An empty text means "none".
CREATE TABLE series (
    id INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL,
    key TEXT NOT NULL,
    agent TEXT NOT NULL,
    route TEXT NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    UNIQUE (tenant, key, agent, route, provider, model)
);

-- Each amount is here three times: by quarter of an hour (grain 0), by UTC day (1) and by UTC month (2).
CREATE TABLE usage (
    grain INTEGER NOT NULL,
    start INTEGER NOT NULL,
    series INTEGER NOT NULL,
    requests INTEGER NOT NULL,
    refused INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    estimated_attempts INTEGER NOT NULL,
    unpriced_attempts INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    cached_input_tokens INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    reasoning_tokens INTEGER NOT NULL,
    cache_hits INTEGER NOT NULL,
    saved_tokens INTEGER NOT NULL,
    cost_micro_usd INTEGER NOT NULL,
    cost_pico_usd INTEGER NOT NULL,
    saved_micro_usd INTEGER NOT NULL,
    saved_pico_usd INTEGER NOT NULL,
    PRIMARY KEY (grain, start, series)
) WITHOUT ROWID;

CREATE VIEW daily_usage AS
SELECT date(start, 'unixepoch') AS day, tenant, key, agent, route, provider, model,
    requests, input_tokens, output_tokens,
    cost_micro_usd / 1e6 + cost_pico_usd / 1e12 AS cost_usd,
    saved_micro_usd / 1e6 + saved_pico_usd / 1e12 AS saved_usd
FROM usage JOIN series ON series.id = usage.series WHERE grain = 1;

CREATE TABLE homes (
    id INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL,
    provider TEXT NOT NULL,
    instance TEXT NOT NULL,
    UNIQUE (tenant, provider, instance)
);

-- Digests of provider-side ids. `used` is in days since 1970.
CREATE TABLE owned_ids (
    digest BLOB NOT NULL,
    home INTEGER NOT NULL,
    used INTEGER NOT NULL,
    lasting INTEGER NOT NULL,
    PRIMARY KEY (digest, home)
) WITHOUT ROWID;

-- The open reservations of processes that share the file, as JSON.
CREATE TABLE notices (process TEXT PRIMARY KEY, notice TEXT NOT NULL) WITHOUT ROWID;
