//! A small REST client for Google Cloud: credentials, retries, rate limits and paging.
