from bench_ci.cli.main import main

main()
