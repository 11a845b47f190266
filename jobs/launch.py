"""What `spark-submit` runs. It takes the arguments of the `sparkrec` command."""

try:
    from sparkrec.cli.main import main
except ImportError as error:  # The cluster's Python is too old, or the zip was not given.
    raise SystemExit(f"sparkrec: {error}") from None

if __name__ == "__main__":
    main()
