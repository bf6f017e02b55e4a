from joinsmith.cli import main

main()
