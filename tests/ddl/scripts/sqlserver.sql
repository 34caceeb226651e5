-- As Management Studio scripts a database, and then some migrations.
:setvar Name "Shop"
USE [master]
GO
CREATE DATABASE [Shop] CONTAINMENT = NONE ON PRIMARY ( NAME = N'Shop', FILENAME = N'C:\data\Shop.mdf' , SIZE = 8192KB )
GO
ALTER DATABASE [Shop] SET COMPATIBILITY_LEVEL = 150
GO
IF (1 = FULLTEXTSERVICEPROPERTY('IsFullTextInstalled'))
begin
EXEC [Shop].[dbo].[sp_fulltext_database] @action = 'enable'
end
GO
USE [Shop]
GO
CREATE TYPE [dbo].[Phone] FROM [nvarchar](25) NOT NULL
GO
/****** Object:  Table [dbo].[Orders]  /* nested */ ******/
SET ANSI_NULLS ON
GO
IF NOT EXISTS (SELECT * FROM sys.objects WHERE object_id = OBJECT_ID(N'[dbo].[Orders]') AND type in (N'U'))
BEGIN
CREATE TABLE [dbo].[Orders](
	[Id] [int] IDENTITY(1,1) NOT FOR REPLICATION NOT NULL,
	[Total] [numeric](10, 2) NOT NULL,
	[Note] [nvarchar](max) COLLATE Latin1_General_CI_AS NULL,
	[Phone] [dbo].[Phone],
	[Paid] [bit] NOT NULL,
	[Doubled]  AS (case when [Total] IS NULL then (0) else [Total]*(2) end) PERSISTED,
	[From] [datetime2](7) GENERATED ALWAYS AS ROW START NOT NULL,
	[To] [datetime2] GENERATED ALWAYS AS ROW END HIDDEN,
 CONSTRAINT [PK_Orders] PRIMARY KEY CLUSTERED
(
	[Id] ASC
)WITH (PAD_INDEX = OFF, ALLOW_ROW_LOCKS = ON) ON [PRIMARY],
	PERIOD FOR SYSTEM_TIME ([From], [To])
) ON [PRIMARY] TEXTIMAGE_ON [PRIMARY]
END
GO
CREATE TABLE Lines (OrderId int, [No]]] tinyint DEFAULT 1, Sku varchar(12) UNIQUE, PRIMARY KEY (orderid, [No]]]),)
CREATE NONCLUSTERED INDEX [IX_Sku] ON [dbo].[Lines] ([Sku] ASC) WITH (DROP_EXISTING = OFF) ON [PRIMARY]
INSERT [dbo].[Lines] ([OrderId], [Sku]) VALUES (1, N'it''s
GO
DROP TABLE Lines')
GO 2
IF NOT EXISTS (SELECT * FROM sys.objects WHERE object_id = OBJECT_ID(N'[dbo].[DF_Orders_Paid]') AND type = 'D')
BEGIN
ALTER TABLE [dbo].[Orders] ADD  CONSTRAINT [DF_Orders_Paid]  DEFAULT ((0)) FOR [Paid]
END
GO
ALTER TABLE [dbo].[Orders] ADD  DEFAULT ((-1.50)) FOR [Total]
GO
ALTER TABLE [dbo].[Lines]  WITH CHECK ADD  CONSTRAINT [FK_Lines] FOREIGN KEY([OrderId])
REFERENCES [dbo].[Orders] ([Id])
ON UPDATE CASCADE
ON DELETE SET NULL
GO
ALTER TABLE [dbo].[Lines] CHECK CONSTRAINT [FK_Lines]
GO
CREATE PROCEDURE [dbo].[Purge] AS
BEGIN
  DROP TABLE Lines;
END
GO
EXEC dbo.sp_executesql @statement = N'CREATE VIEW [dbo].[Unpaid] AS SELECT Id FROM Orders'
EXEC sys.sp_addextendedproperty @name=N'MS_Description', @value=N'DROP TABLE is never run'
GRANT CREATE TABLE, ALTER, SELECT TO [app]
go
BEGIN TRY
  BEGIN TRANSACTION
  IF COL_LENGTH('dbo.orders', 'Placed') IS NULL
    ALTER TABLE orders ADD Placed datetime NOT NULL CONSTRAINT DF_Placed DEFAULT GETDATE() WITH VALUES, Ref char;
  ELSE
    ALTER TABLE orders DROP COLUMN Placed
  UPDATE orders SET Ref = CASE WHEN Paid = 1 THEN 'p' ELSE 'u' END
  ALTER TABLE ORDERS ALTER COLUMN ref varchar(8) NOT NULL
  COMMIT
END TRY
BEGIN CATCH
  IF @@TRANCOUNT > 0 ROLLBACK;
  THROW;
END CATCH
GO
sp_rename 'dbo.Orders.Note', 'Remark', 'COLUMN'
GO
SELECT * INTO #scratch FROM Lines
ALTER TABLE #scratch ADD n int
DROP TABLE IF EXISTS #scratch
EXEC sp_rename @newname = N'OrderLines', @objname = N'[dbo].[Lines]';
ALTER SCHEMA sales TRANSFER dbo.OrderLines
