def write_comparison_report(results, out):
    pass
