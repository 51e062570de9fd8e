//! Certificates and mutual TLS. Internal to fedra: no stable interface.
