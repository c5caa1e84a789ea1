def format_means(r):
    return ""
