from picmill.cli.main import main

main()
