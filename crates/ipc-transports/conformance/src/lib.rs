//! One suite that checks a Transport against the delivery contract. Not a stable API
