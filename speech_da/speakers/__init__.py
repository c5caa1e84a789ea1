"""Who spoke when: voice prints, their clusters, and the names that users gave them."""
